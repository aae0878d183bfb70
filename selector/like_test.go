package selector

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestLike(t *testing.T) {
	for _, c := range []struct {
		like, value string
		want        bool
	}{
		{"''", "", true},
		{"'%'", "", true},
		{"'_'", "", false},
		{"'_'", "😀", true},
		{"'a%a'", "a", false},
		{"'%a_%'", "a\n", true},
		{"'.*'", "ab", false},
		{"'_%_'", "\xff\xfe", true},
		{"'%_\ufffd%'", "a\xff", false},
		{"'!%!_!!' ESCAPE '!'", "%_!", true},
		{"'!%' ESCAPE '!'", "!a", false},
		{"'!a!' ESCAPE '!'", "!a!", true},
		{"'%%' ESCAPE '%'", "a", false},
		{"'" + strings.Repeat("%a", 5000) + "%b%'", strings.Repeat("a", 60000), false},
	} {
		wantTruth(t, with(t, map[string]any{"s": c.value}), truthOf(c.want), "s LIKE "+c.like)
	}
}

// Patterns are made from their values, so that long ones often match.
func TestLikeAgreesWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	alphabet := []rune("aaaaé😀")
	letter := func() rune { return alphabet[random.IntN(len(alphabet))] }
	outcomes := map[bool]int{}
	for range 3000 {
		var value, like []rune
		length := random.IntN([]int{8, 30, 400}[random.IntN(3)])
		wild := random.IntN(2) == 0
		for range length {
			r := letter()
			value = append(value, r)
			switch n := random.IntN(length + 4); {
			case n < 3:
				like, value = append(like, '%'), append(value, letter(), letter())
			case n < 5:
				like = append(like, letter())
			case n == 5:
			case wild && n%4 == 0:
				like = append(like, '_')
			default:
				like = append(like, r)
			}
		}
		model := regexp.MustCompile("^" + strings.NewReplacer("%", ".*", "_", ".").Replace(string(like)) + "$")
		want := model.MatchString(string(value))
		if got := newPattern(string(like), noEscape).matches(string(value)); got != want {
			t.Fatalf("%q LIKE %q is %v", string(value), string(like), got)
		}
		outcomes[want]++
	}
	if outcomes[true] < 300 || outcomes[false] < 300 {
		t.Errorf("the outcomes are lopsided: %v", outcomes)
	}
}
