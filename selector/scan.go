package selector

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// whitespace is Java's.
const whitespace = " \t\f\r\n"

// A symbol is the class of a token.
type symbol uint8

const (
	end symbol = iota
	identifier
	stringLiteral
	numberLiteral
	keyword
	leftParen
	rightParen
	comma
	plus
	minus
	times
	divide
	equal
	notEqual
	less
	lessOrEqual
	greater
	greaterOrEqual
)

func (s symbol) compares() bool { return s >= equal }
func (s symbol) orders() bool   { return s >= less }

type token struct {
	symbol symbol
	offset int
	text   string // as written, but a keyword is in capitals
}

// unquoted returns the value of a string literal.
func (t token) unquoted() string { return strings.ReplaceAll(t.text[1:len(t.text)-1], "''", "'") }

// scan returns the first token at or after offset.
func scan(text string, offset int) (token, *Error) {
	rest := strings.TrimLeft(text[offset:], whitespace)
	offset = len(text) - len(rest)
	if rest == "" {
		return token{end, offset, ""}, nil
	}
	if s, length := punctuation(rest); length > 0 {
		return token{s, offset, rest[:length]}, nil
	}
	first, _ := utf8.DecodeRuneInString(rest)
	if first == '\'' {
		length := quotedLength(rest)
		if length == 0 {
			return token{}, errorAt(text, offset, "the string has no end", "close it with ', and write '' for a quote inside it")
		}
		return token{stringLiteral, offset, rest[:length]}, nil
	}
	if startsName(first) {
		name := rest[:len(rest)-len(strings.TrimLeftFunc(rest, continuesName))]
		if word, reserved := keywordOf(name); reserved {
			return token{keyword, offset, word}, nil
		}
		return token{identifier, offset, name}, nil
	}
	if number := numberSyntax.FindString(rest); number != "" {
		return token{numberLiteral, offset, number}, nil
	}
	return token{}, errorAt(text, offset, fmt.Sprintf("unexpected character %q", first), remedyFor(first))
}

func punctuation(s string) (symbol, int) {
	switch s[:min(2, len(s))] {
	case "<>":
		return notEqual, 2
	case "<=":
		return lessOrEqual, 2
	case ">=":
		return greaterOrEqual, 2
	}
	if i := strings.IndexByte("(),+-*/=<>", s[0]); i >= 0 {
		return [...]symbol{leftParen, rightParen, comma, plus, minus, times, divide, equal, less, greater}[i], 1
	}
	return end, 0
}

// quotedLength returns the length of the string literal that starts s, or 0
// if it has no end.
func quotedLength(s string) int {
	for i := 1; i < len(s); i++ {
		if s[i] == '\'' {
			if i++; i == len(s) || s[i] != '\'' {
				return i
			}
		}
	}
	return 0
}

// startsName is Java's Character.isJavaIdentifierStart.
func startsName(r rune) bool { return unicode.In(r, unicode.L, unicode.Nl, unicode.Sc, unicode.Pc) }

// continuesName is Java's Character.isJavaIdentifierPart.
func continuesName(r rune) bool {
	ignorableControl := r <= 0x08 || 0x0e <= r && r <= 0x1b || 0x7f <= r && r <= 0x9f
	return startsName(r) || unicode.In(r, unicode.Nd, unicode.Mc, unicode.Mn, unicode.Cf) || ignorableControl
}

func keywordOf(name string) (string, bool) {
	switch word := strings.ToUpper(name); word {
	case "NULL", "TRUE", "FALSE", "NOT", "AND", "OR", "BETWEEN", "LIKE", "IN", "IS", "ESCAPE":
		// The lengths differ for names such as "ın", whose capitals only happen to be ASCII.
		return word, len(word) == len(name)
	}
	return "", false
}

func remedyFor(unexpected rune) string {
	switch unexpected {
	case '"':
		return "put strings in single quotes, and names in none"
	case '!':
		return "write <> or NOT"
	case '&', '|':
		return "write AND or OR"
	}
	return "remove it, or put it in a quoted string; a name has only letters, digits, _ and $"
}
