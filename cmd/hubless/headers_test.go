package main

import (
	"strings"
	"testing"

	"example.com/hubless/api"
)

func TestPropertyTypes(t *testing.T) {
	for arg, want := range map[string]any{
		"n=5": int64(5), "n=-3": int64(-3), "n=0": int64(0), "n=41.20": 41.2, "n=true": true, "n=false": false,
		"n=": "", "n=007": "007", "n=+49": "+49", "n=1e5": "1e5", "n=1.": "1.", "n=1.2.3": "1.2.3", "n=NaN": "NaN",
		"n=True": "True", "n= 5": " 5", "n=a:int=5": "a:int=5", "n=99999999999999999999": "99999999999999999999",
		"n:string=5": "5", "n:int=007": int64(7), "n:float=1e5": 1e5, "n:float=5": 5.0, "n:bool=true": true,
	} {
		var properties api.Properties
		must(t, setProperty(&properties, arg))
		if got, _ := properties.Get("n"); got != want {
			t.Errorf("%q gave %[2]T %[2]v, want %[3]T %[3]v", arg, got, want)
		}
	}
}

func TestBadPropertiesAreExplained(t *testing.T) {
	var properties api.Properties
	must(t, setProperty(&properties, "a:b:int=1"))
	for arg, want := range map[string]string{
		"n": "NAME=VALUE", "=1": "name", "n:int=1.5": "whole number", "n:float=x": "a float is",
		"n:bool=1": "true or false", "n:long=1": `unknown type "long"`, "a:b:string=": "twice",
	} {
		if err := setProperty(&properties, arg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", arg, err, want)
		}
	}
}
