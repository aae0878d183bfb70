package selector

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// These stand among code points, and equal none.
const (
	anyRune  rune = -1 - iota // the wildcard _
	noEscape                  // the escape character of a LIKE without one
	badByte                   // a byte of a value that is not UTF-8
)

const (
	wordBits = 64
	// maxPlain is the longest piece left to strings.Index, whose worst case
	// grows with the length of what it seeks.
	maxPlain = 64
)

// A pattern is a LIKE pattern, cut into pieces at each %.
//
// Every piece has a fixed number of code points, so the leftmost match of one
// leaves the most room for the next, and no choice is ever taken back. For a
// value of n code points, matching takes O(n × ⌈k/64⌉) steps, where k is the
// length of the longest piece between two %, or 1 if there is none.
type pattern struct {
	head   []rune
	open   bool // whether there is a % at all
	middle []piece
	tail   []rune
}

// newPattern compiles text. The escape character stands for itself unless it
// comes before a wildcard or another escape character.
func newPattern(text string, escape rune) *pattern {
	var p pattern
	var run []rune
	runes := []rune(text)
	for i := 0; i < len(runes); i++ {
		switch r := runes[i]; {
		case r == escape && i+1 < len(runes) && slices.Contains([]rune{'%', '_', escape}, runes[i+1]):
			i++
			run = append(run, runes[i])
		case r == '_':
			run = append(run, anyRune)
		case r != '%':
			run = append(run, r)
		case !p.open:
			p.head, p.open, run = run, true, nil
		case len(run) > 0:
			p.middle, run = append(p.middle, newPiece(run)), nil
		}
	}
	if p.open {
		p.tail = run
	} else {
		p.head = run
	}
	return &p
}

func (p *pattern) matches(s string) bool {
	for _, want := range p.head {
		r, size := strict(utf8.DecodeRuneInString(s))
		if size == 0 || want != r && want != anyRune {
			return false
		}
		s = s[size:]
	}
	for _, want := range slices.Backward(p.tail) {
		r, size := strict(utf8.DecodeLastRuneInString(s))
		if size == 0 || want != r && want != anyRune {
			return false
		}
		s = s[:len(s)-size]
	}
	for i := range p.middle {
		var found bool
		if s, found = p.middle[i].after(s); !found {
			return false
		}
	}
	return p.open || s == ""
}

// strict keeps a byte that is not UTF-8 from passing for U+FFFD.
func strict(r rune, size int) (rune, int) {
	if r == utf8.RuneError && size == 1 {
		return badByte, 1
	}
	return r, size
}

// A piece is what stands between two %. Unless it is short and plain, it is
// sought by the shift-and method, with one bit for each of its code points.
type piece struct {
	plain  string
	length int
	// wild has the bits of the wildcards.
	wild []uint64
	// masks has the bits of each other code point. Empty words are left out,
	// which keeps the size linear in the length.
	masks map[rune][]mask
}

type mask struct {
	word int
	bits uint64
}

func newPiece(run []rune) piece {
	if text := string(run); len(text) <= maxPlain && !slices.Contains(run, anyRune) {
		return piece{plain: text}
	}
	p := piece{length: len(run), wild: make([]uint64, (len(run)+wordBits-1)/wordBits), masks: map[rune][]mask{}}
	for i, r := range run {
		word, bit := i/wordBits, uint64(1)<<(i%wordBits)
		switch masks := p.masks[r]; {
		case r == anyRune:
			p.wild[word] |= bit
		case len(masks) > 0 && masks[len(masks)-1].word == word:
			masks[len(masks)-1].bits |= bit
		default:
			p.masks[r] = append(masks, mask{word, bit})
		}
	}
	return p
}

// after returns what follows the leftmost match of p in s.
func (p *piece) after(s string) (rest string, found bool) {
	switch {
	case p.plain != "":
		_, rest, found = strings.Cut(s, p.plain)
		return rest, found
	case p.length > wordBits:
		return p.afterLong(s)
	}
	var state [1]uint64
	return p.search(s, state[:])
}

// afterLong stands apart so that only long pieces pay for its stack frame.
//
//go:noinline
func (p *piece) afterLong(s string) (rest string, found bool) {
	var state [MaxLength / wordBits]uint64
	return p.search(s, state[:len(p.wild)])
}

// search keeps bit i of state set while the last i+1 code points read match
// the first i+1 of the piece.
func (p *piece) search(s string, state []uint64) (rest string, found bool) {
	whole := uint64(1) << ((p.length - 1) % wordBits)
	for s != "" {
		r, size := strict(utf8.DecodeRuneInString(s))
		s = s[size:]
		masks, carry := p.masks[r], uint64(1)
		for word, fits := range p.wild {
			if len(masks) > 0 && masks[0].word == word {
				fits, masks = fits|masks[0].bits, masks[1:]
			}
			state[word], carry = (state[word]<<1|carry)&fits, state[word]>>(wordBits-1)
		}
		if state[len(state)-1]&whole != 0 {
			return s, true
		}
	}
	return "", false
}
