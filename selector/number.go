package selector

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

const (
	digits    = `[0-9](?:[0-9_]*[0-9])?`
	hexDigits = `[0-9a-fA-F](?:[0-9a-fA-F_]*[0-9a-fA-F])?`
	exponent  = `[eE][+-]?` + digits
)

// numberSyntax is Java's, for integer and floating-point literals. Where two
// forms fit, the longer comes first.
var numberSyntax = regexp.MustCompile(`^(?:` +
	`0[xX](?:` + hexDigits + `\.?|(?:` + hexDigits + `)?\.` + hexDigits + `)[pP][+-]?` + digits + `[fFdD]?` +
	`|0[xX]` + hexDigits + `[lL]?` +
	`|0[bB][01](?:[01_]*[01])?[lL]?` +
	`|` + digits + `[lL]` +
	`|(?:` + digits + `(?:\.(?:` + digits + `)?)?|\.` + digits + `)(?:` + exponent + `)?[fFdD]?` +
	`)`)

// number returns the value of a numeric literal, with the minus sign before it
// if there is one: the least long has no positive counterpart.
func (p *parser) number(t token, negative bool) value {
	text := strings.ToLower(strings.ReplaceAll(t.text, "_", ""))
	var mantissa, marks string
	if strings.HasPrefix(text, "0x") {
		mantissa, _, _ = strings.Cut(text[2:], "p")
		marks = "p"
	} else {
		mantissa, _, _ = strings.Cut(strings.TrimRight(text, "fd"), "e")
		marks = ".efd"
	}
	if !strings.ContainsAny(text, marks) {
		return p.integer(t, text, negative)
	}

	k, width := kindDouble, 64
	if strings.HasSuffix(text, "f") {
		k, width = kindFloat, 32
	}
	f, err := strconv.ParseFloat(strings.TrimRight(text, "fd"), width)
	if err != nil || f == 0 && strings.Trim(mantissa, "0.") != "" {
		p.fail(t.offset, describe(t)+" is too large or too close to zero",
			"keep within the range of a double, or of a float if it ends in F")
	}
	if negative {
		f = -f
	}
	return approximate(k, f)
}

func (p *parser) integer(t token, text string, negative bool) value {
	text, long := strings.CutSuffix(text, "l")
	decimal := text[0] != '0'
	if !decimal && !strings.ContainsAny(text, "xb") && strings.ContainsAny(text, "89") {
		p.fail(t.offset, describe(t)+" starts with 0, so it is octal, but has an 8 or 9", "remove the leading zeros")
	}
	limit := uint64(math.MaxInt64)
	switch {
	case long && !decimal:
		limit = math.MaxUint64 // a bit pattern, as in Java
	case negative:
		limit++
	}
	magnitude, err := strconv.ParseUint(text, 0, 64)
	if err != nil || magnitude > limit {
		p.fail(t.offset, describe(t)+" does not fit in a long", "write it with a decimal point or an exponent")
	}
	n := int64(magnitude)
	if negative {
		n = -n
	}
	if long || n != int64(int32(n)) {
		return exact(kindLong, n)
	}
	return exact(kindInt, n)
}
