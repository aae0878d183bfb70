package selector

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"example.com/hubless/api"
)

func compile(t testing.TB, text string) *Selector {
	t.Helper()
	s, err := Compile(text)
	if err != nil {
		t.Fatalf("%.80q: %v", text, err)
	}
	return s
}

func with(t testing.TB, properties map[string]any) *api.Message {
	t.Helper()
	var m api.Message
	for name, v := range properties {
		if err := m.Properties.Set(name, v); err != nil {
			t.Fatal(err)
		}
	}
	return &m
}

func sample(t testing.TB) *api.Message {
	m := with(t, map[string]any{
		"on": true, "off": false, "s": "naïve", "t": "zebra", "b": int8(-128), "i": int32(7), "f": float32(0.1),
		"d": 2.5, "nan": math.NaN(), "maxInt": int32(math.MaxInt32), "minLong": int64(math.MinInt64),
		"ın": 1, "€_1": 1, "JMSXGroupID": "g", "JMSType": "hidden",
	})
	m.ID = api.ID{Origin: [12]byte{0xab}, Serial: 0x1f}
	m.Mode, m.Type, m.DeliveryCount, m.Timestamp = api.Persistent, "car", 3, time.UnixMilli(1700000000123)
	return m
}

// wantTruth tells false from unknown by trying the negation too.
func wantTruth(t *testing.T, m *api.Message, want truth, texts ...string) {
	t.Helper()
	for _, text := range texts {
		plain, negated := compile(t, text).Matches(m), compile(t, "NOT ("+text+")").Matches(m)
		if plain != (want == yes) || negated != (want == no) {
			t.Errorf("%.80q matches: %v, and its negation: %v; want truth %d", text, plain, negated, want)
		}
	}
}

func TestLogic(t *testing.T) {
	m := sample(t)
	wantTruth(t, m, yes, "on AND on", "on OR x", "x OR on", "NOT NOT on", "on OR on AND off", "(i = 7) = TRUE", "on <> off")
	wantTruth(t, m, no, "off AND x", "x AND off", "off OR off", "NOT off AND off", "x IS NOT NULL", "i BETWEEN x AND 1")
	wantTruth(t, m, unknown, "x", "on AND x", "x OR off", "x = x", "x + 1 > 0", "(x = 1) = TRUE", "x NOT IN ('a')",
		"x NOT LIKE 'a'", "i BETWEEN x AND 9", "i NOT BETWEEN 1 AND x", "s + x = 1", "i", "s")
}

func TestUnlikeTypes(t *testing.T) {
	m := sample(t)
	wantTruth(t, m, no, "s = 1", "s <> 1", "1 = 'a'", "on = 1", "on = 'true'", "s < t", "on > off", "s + 1 > 0",
		"-s = -s", "+s = s", "i IN ('7')", "i LIKE '%'", "s BETWEEN 1 AND 2", "s NOT BETWEEN 1 AND 2")
	wantTruth(t, m, yes, "i NOT IN ('7')", "i NOT LIKE '%'")
}

func TestArithmetic(t *testing.T) {
	m := sample(t)
	wantTruth(t, m, yes, "i / 2 = 3", "-i / 2 = -3", "i / 2.0 = 3.5", "-b = 128", "b * b = 16384", "i - 2 - 1 = 4",
		"maxInt + 1 = -2147483648", "maxInt + 1L = 2147483648", "-2147483648 / -1 < 0", "minLong / -1 = minLong",
		"-minLong = minLong", "f = 0.1f", "f <> 0.1", "16777217 = 16777216f", "16777216f + 1 = 16777216",
		"d / 0 > 1e308", "1 / -(0.0) < 0", "3e38f * 2 > 1e308", "nan <> nan")
	wantTruth(t, m, no, "nan = nan", "nan <= 1", "nan >= 1", "nan BETWEEN 0 AND 1", "nan NOT BETWEEN 0 AND 1")
	wantTruth(t, m, unknown, "i / 0 = 1", "minLong / 0L = 1")
}

func TestLiteralsAndNames(t *testing.T) {
	wantTruth(t, sample(t), yes, "017 = 15", "0x1f = 31", "0X1E1 = 481", "0b101 = 5", "1__000 = 1000", "0_7 = 7",
		"0xFFFFFFFF = 4294967295", "0xFFFFFFFFFFFFFFFFL = -1", "-9223372036854775808 = minLong", "0x1e-1 = 29",
		"08.5 = 8.5", "09e1 = 90", "1f = 1", "1D = 1", "1.e1 = 10", ".5e-1 = 0.05", "0x1.8p1 = 3", "0x.8p0f = .5",
		"0e999 = 0", "0x0p1 = 0", "4.9e-324 > 0", "i=7AND(on)", "'it''s' <> 'its'", "ın = 1", "€_1 = 1", "I IS NULL",
		"i\fbetween\t1\r\naNd 9")
}

func TestHeaders(t *testing.T) {
	m := sample(t)
	wantTruth(t, m, yes, "JMSDeliveryMode = 'PERSISTENT'", "JMSPriority = 4", "JMSTimestamp = 1700000000123",
		"JMSType = 'car'", "JMSCorrelationID IS NULL", "JMSXDeliveryCount = 3", "JMSXGroupID = 'g'",
		"JMSMessageID = 'ID:ab0000000000000000000000000000000000001f'", "JMSMessageID = '"+m.ID.String()+"'")
	wantTruth(t, &api.Message{CorrelationID: "c"}, yes, "JMSDeliveryMode = 'NON_PERSISTENT'", "JMSTimestamp = 0",
		"JMSMessageID IS NULL", "JMSType IS NULL", "JMSCorrelationID = 'c'", "JMSXDeliveryCount = 1")
}

func TestBlankMatchesEverything(t *testing.T) {
	for _, text := range []string{"", " \t\r\n\f"} {
		if s := compile(t, text); s != nil || !s.Matches(&api.Message{}) || s.String() != "" {
			t.Errorf("%q compiles to %v", text, s)
		}
	}
}

func TestErrors(t *testing.T) {
	for _, c := range []struct {
		text   string
		column int
		says   string
	}{
		{"a =", 4, "end of the selector"},
		{"名前 != 1", 4, "write <>"},
		{"a = 'x", 5, "close it"},
		{`a = "x"`, 5, "single quotes"},
		{"a = NULL", 5, "IS NULL"},
		{"a = in", 5, "reserved word"},
		{"a = b = c", 7, `unexpected "="`},
		{"(a = 1", 7, "closing parenthesis"},
		{"a NOT NULL", 7, "BETWEEN, IN or LIKE"},
		{"a IN ('x', 1)", 12, "a string"},
		{"a LIKE 'x' ESCAPE 'ab'", 19, "exactly one"},
		{"a + 1 IS NULL", 1, "other than a name"},
		{"a AND b + 1", 7, "where a condition belongs"},
		{"a > 'x'", 5, "numbers only"},
		{"-TRUE = a", 2, "numbers only"},
		{"a = 08", 5, "octal"},
		{"a = 1_", 6, `unexpected "_"`},
		{"a = 9223372036854775808", 5, "fit in a long"},
		{"a = -9223372036854775809", 6, "fit in a long"},
		{"a = 1e309", 5, "range of a double"},
		{"a = 1e-46f", 5, "close to zero"},
		{"a = '\xff'", 6, "UTF-8"},
		{"\u00a0", 1, "unexpected character"},
		{"a" + strings.Repeat(" ", MaxLength), MaxLength + 1, "65536"},
		{strings.Repeat("(", MaxLength), MaxDepth + 1, "256 deep"},
		{strings.Repeat("-", MaxLength), MaxDepth + 1, "256 deep"},
		{strings.Repeat("NOT ", MaxLength/4), 4*MaxDepth + 1, "256 deep"},
	} {
		s, err := Compile(c.text)
		var e *Error
		if s != nil || !errors.Is(err, api.ErrInvalidSelector) || !errors.As(err, &e) || e.Column != c.column ||
			!strings.Contains(err.Error(), c.says) || !strings.Contains(err.Error(), fmt.Sprint("column ", c.column)) {
			t.Errorf("%.40q gives %v, want column %d and %q", c.text, err, c.column, c.says)
		}
	}
}

func height(n *node) int {
	below := 0
	for _, operand := range n.operands {
		below = max(below, height(operand))
	}
	return below + 1
}

func TestSelectorsAtTheLimits(t *testing.T) {
	m := sample(t)
	for link, last := range map[string]string{"off OR ": "on", "on AND ": "on", "1+": "0 = 32763", "1*": "i = 7", "x/": "1 = 1 OR on"} {
		s := compile(t, strings.Repeat(link, (MaxLength-len(last))/len(link))+last)
		if !s.Matches(m) || height(s.root) > 4 {
			t.Errorf("a chain of %q matches: %v, with height %d", link, s.Matches(m), height(s.root))
		}
	}
	if !compile(t, strings.Repeat("(on AND ", MaxDepth)+"on"+strings.Repeat(")", MaxDepth)).Matches(m) {
		t.Error("the deepest selector does not match")
	}
}

// crowd returns a message with n properties and a selector that tests them all.
func crowd(t testing.TB, n int) (*Selector, *api.Message) {
	var encoded []byte
	var tests []string
	for i := range n {
		name := fmt.Sprintf("p%x", i)
		encoded = append(encoded, with(t, map[string]any{name: int16(i)}).Properties.Encoded()...)
		tests = append(tests, fmt.Sprintf("%s=%d", name, i))
	}
	return compile(t, strings.Join(tests, " AND ")), &api.Message{Properties: api.EncodedProperties(encoded)}
}

func TestManyProperties(t *testing.T) {
	for _, n := range []int{fewSlots, fewSlots + 1, 4000} {
		s, m := crowd(t, n)
		if !s.Matches(m) {
			t.Errorf("%d properties do not match", n)
		}
		if m.Properties.Delete("p20"); s.Matches(m) {
			t.Errorf("%d properties match with one missing", n)
		}
	}
}

func TestPropertiesReadAsGetReadsThem(t *testing.T) {
	encode := func(name string, v any) string { return string(with(t, map[string]any{name: v}).Properties.Encoded()) }
	for text, encoded := range map[string]string{
		"a = 1 AND b = 3":     encode("a", 1) + encode("a", 2) + encode("b", 3),
		"a = 1 AND b IS NULL": encode("a", 1) + "\x00" + encode("b", 3),
		"z":                   encode("a", strings.Repeat("x", api.MaxPropertiesSize-9)) + encode("z", true),
	} {
		wantTruth(t, &api.Message{Properties: api.EncodedProperties([]byte(encoded))}, yes, text)
	}
}

const everything = "JMSMessageID LIKE 'ID:%0_0%1f' AND JMSType IN ('car', 'van') AND s LIKE '%ï%' AND NOT off " +
	"AND i * d BETWEEN 1 AND JMSTimestamp AND x IS NULL AND t NOT IN ('a') AND s <> t"

func TestMatchesDoesNotAllocate(t *testing.T) {
	many, crowded := crowd(t, 1000)
	long := strings.Repeat("long ", 100)
	for s, m := range map[*Selector]*api.Message{
		compile(t, everything): sample(t),
		many:                   crowded,
		compile(t, "s LIKE '%_"+long+"%' AND s NOT IN ('a')"): with(t, map[string]any{"s": long + long}),
	} {
		allocations := testing.AllocsPerRun(10, func() {
			onStack := *m // would be an allocation if it escaped
			if !s.Matches(&onStack) {
				t.Errorf("%.40q does not match", s)
			}
		})
		if allocations != 0 {
			t.Errorf("%.40q allocates %v times", s, allocations)
		}
	}
}

func TestConcurrentUse(t *testing.T) {
	s, matching := compile(t, everything), sample(t)
	var group sync.WaitGroup
	for _, m := range []*api.Message{matching, matching, {}, with(t, map[string]any{"s": 1})} {
		group.Go(func() {
			for range 1000 {
				if got := s.Matches(m); got != (m == matching) {
					t.Errorf("Matches = %v", got)
					return
				}
			}
		})
	}
	group.Wait()
}

func FuzzCompile(f *testing.F) {
	m := sample(f)
	for _, text := range []string{everything, "-0x1.8p1f / 0 <= 017L OR s NOT LIKE '!%_' ESCAPE '!'", "((a = 'it''s'"} {
		f.Add(text, m.Properties.Encoded())
	}
	f.Fuzz(func(t *testing.T, text string, properties []byte) {
		s, err := Compile(text)
		if err != nil {
			var e *Error
			if !errors.As(err, &e) || e.Column < 1 || e.Column > utf8.RuneCountInString(text)+1 {
				t.Fatalf("%q gives %v", text, err)
			}
			return
		}
		if s != nil && s.String() != text {
			t.Fatalf("%q prints as %q", text, s)
		}
		m := api.Message{Properties: api.EncodedProperties(properties)}
		matches := s.Matches(&m)
		if negation, err := Compile("NOT (" + text + ")"); err == nil && matches && negation.Matches(&m) {
			t.Fatalf("both %q and its negation match", text)
		}
	})
}

func BenchmarkMatches(b *testing.B) {
	run := func(name string, s *Selector, m *api.Message) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				s.Matches(m)
			}
		})
	}
	run("typical", compile(b, "JMSType = 'car' AND color = 'blue' AND weight > 2500"),
		&api.Message{Type: "car", Properties: with(b, map[string]any{"color": "blue", "weight": 3000}).Properties})
	run("every-operator", compile(b, everything), sample(b))
	s, m := crowd(b, 4000)
	run("4000-properties", s, m)
	long := with(b, map[string]any{"s": strings.Repeat("a", 65000)})
	run("like-many-pieces", compile(b, "s LIKE '"+strings.Repeat("%a_", 20000)+"%b%'"), long)
	run("like-longest-piece", compile(b, "s LIKE '%"+strings.Repeat("a_", 32000)+"b%'"), long)
}
