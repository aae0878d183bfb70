package api_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"example.com/hubless/api"
)

func set(t testing.TB, p *api.Properties, name string, value any) {
	t.Helper()
	if err := p.Set(name, value); err != nil {
		t.Fatal(err)
	}
}

// Every copy ever taken must go on agreeing with its own model.
func TestCopiesOfPropertiesAreIndependent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	values := []any{true, false, int8(1), int16(2), int32(3), int64(4), float32(5), 6.5, "", "seven"}
	copies, models := []api.Properties{{}}, []map[string]any{{}}
	for range 2000 {
		from := random.IntN(len(copies))
		p, model := copies[from], maps.Clone(models[from])
		if name := fmt.Sprint(random.IntN(6)); random.IntN(4) == 0 {
			p.Delete(name)
			delete(model, name)
		} else {
			model[name] = values[random.IntN(len(values))]
			set(t, &p, name, model[name])
		}
		copies, models = append(copies, p), append(models, model)
	}
	for i, p := range copies {
		p = api.EncodedProperties(p.Encoded())
		if got := maps.Collect(p.All()); !maps.Equal(got, models[i]) || p.Len() != len(got) {
			t.Fatalf("copy %d = %v with Len %d, want %v", i, got, p.Len(), models[i])
		}
	}
}

func TestPropertyConversions(t *testing.T) {
	show := func(value any, err error) string {
		if err != nil {
			wantError(t, err, api.ErrInvalidMessage, `"p"`)
			return "-"
		}
		return fmt.Sprint(value)
	}
	// Read as Bool, Int, Float and String.
	for value, want := range map[any]string{
		true:         "true - - true",
		int8(-8):     "- -8 - -8",
		int16(16):    "- 16 - 16",
		int32(32):    "- 32 - 32",
		int64(64):    "- 64 - 64",
		7:            "- 7 - 7",
		float32(0.5): "- - 0.5 0.5",
		2.25:         "- - 2.25 2.25",
		"TRUE":       "true - - TRUE",
		"12":         "false 12 12 12",
		"1.5":        "false - 1.5 1.5",
	} {
		var p api.Properties
		set(t, &p, "p", value)
		got := []string{show(p.Bool("p")), show(p.Int("p")), show(p.Float("p")), show(p.String("p"))}
		if strings.Join(got, " ") != want {
			t.Errorf("%T %v reads as %q, want %q", value, value, got, want)
		}
	}
}

func TestAbsentProperty(t *testing.T) {
	var p api.Properties
	set(t, &p, "P", 1)
	if v, ok := p.Get("p"); ok {
		t.Errorf("Get = %v", v)
	}
	_, err1 := p.Bool("p")
	_, err2 := p.Int("p")
	_, err3 := p.Float("p")
	_, err4 := p.String("p")
	for _, err := range []error{err1, err2, err3, err4} {
		wantError(t, err, api.ErrNoProperty, `"p"`)
	}
}

func TestRefusedSetChangesNothing(t *testing.T) {
	var p api.Properties
	// The entry adds 6 bytes: name length, name, tag and a 3-byte length.
	largest := strings.Repeat("x", api.MaxPropertiesSize-6)
	set(t, &p, "p", largest)
	wantError(t, p.Set("p", largest+"x"), api.ErrTooLarge, "65537", "65536")
	wantError(t, p.Set("q", true), api.ErrTooLarge)
	for _, name := range []string{"", "\xff", strings.Repeat("n", 256)} {
		wantError(t, p.Set(name, 1), api.ErrInvalidMessage, "name")
	}
	for _, value := range []any{nil, []byte{}, api.Char('c'), uint8(1)} {
		wantError(t, p.Set("p", value), api.ErrInvalidMessage, "type")
	}
	if v, _ := p.Get("p"); v != largest || p.Len() != 1 {
		t.Error("the properties changed")
	}
}

func FuzzProperties(f *testing.F) {
	f.Add([]byte("\x01a\x02\x01b\x09\x02hi\x01c\x03\x07"))
	f.Add([]byte("\x01a\x02\x01b\x06\x00"))
	f.Add([]byte("\x01a\x00\xff"))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		encoded = encoded[:min(len(encoded), api.MaxPropertiesSize/2)]
		before := bytes.Clone(encoded)
		p := api.EncodedProperties(encoded)
		for name, value := range p.All() {
			if _, err := p.String(name); err != nil {
				t.Fatal(err)
			}
			set(t, new(api.Properties), name, value)
		}
		set(t, &p, "added", 1)
		if n, err := p.Int("added"); n != 1 || err != nil {
			t.Fatalf("a property set after %x reads as %d, %v", encoded, n, err)
		}
		if !bytes.Equal(encoded, before) {
			t.Fatal("Set wrote to shared bytes")
		}
	})
}
