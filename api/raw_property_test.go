package api_test

import (
	"fmt"
	"reflect"
	"testing"

	"example.com/hubless/api"
)

func TestCutProperty(t *testing.T) {
	// Read as Bool, Int, Float and Text.
	for value, want := range map[any]string{
		true:         `true 0 0 ""`,
		false:        `false 0 0 ""`,
		int8(-8):     `false -8 0 ""`,
		int16(-16):   `false -16 0 ""`,
		int32(-32):   `false -32 0 ""`,
		int64(-64):   `false -64 0 ""`,
		float32(0.5): `false 0 0.5 ""`,
		2.25:         `false 0 2.25 ""`,
		"true":       `false 0 0 "true"`,
	} {
		var properties api.Properties
		set(t, &properties, "p", value)
		encoded := properties.Encoded()
		p, rest, ok := api.CutProperty(encoded)
		if !ok || len(rest) != 0 || string(p.Name) != "p" || p.Kind() != reflect.TypeOf(value).Kind() {
			t.Errorf("%T is cut as %q, a %v, with rest %x, %v", value, p.Name, p.Kind(), rest, ok)
		}
		if got := fmt.Sprintf("%v %v %v %q", p.Bool(), p.Int(), p.Float(), p.Text()); got != want {
			t.Errorf("%T %v reads as %s, want %s", value, value, got, want)
		}
		for length := range encoded {
			if _, _, ok := api.CutProperty(encoded[:length]); ok {
				t.Errorf("%x was accepted", encoded[:length])
			}
		}
	}
}
