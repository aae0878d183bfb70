package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"
)

const maxConfigSize = 1 << 20

// loadConfigFile sets each flag that is not yet set from the key of its name.
func loadConfigFile(path string, flags *pflag.FlagSet) error {
	text, err := readConfigFile(path)
	if err != nil {
		return err
	}
	var keys []string
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Name != "config" {
			keys = append(keys, f.Name)
		}
	})
	values, err := decodeKeys(text, keys)
	if err != nil {
		return err
	}
	for i, key := range keys {
		if values[i] == nil || flags.Changed(key) {
			continue
		}
		if err := setFlag(flags, key, values[i]); err != nil {
			return fmt.Errorf("key %q: %w", key, err)
		}
	}
	return nil
}

func readConfigFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(file, maxConfigSize+1))
	switch err := errors.Join(err, file.Close()); {
	case err != nil:
		return nil, err
	case len(text) > maxConfigSize:
		return nil, errors.New("it is larger than 1 MiB: check the path")
	case !utf8.Valid(text):
		return nil, errors.New("it is not UTF-8: save it in that encoding")
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}

// decodeKeys returns the value of each key, or nil where it is absent.
//
// The decoder locates unknown keys, and ignores letter case, only when it fills
// a struct. So one is built, with a field for each key.
func decodeKeys(text []byte, keys []string) ([]any, error) {
	var fields []reflect.StructField
	for i, key := range keys {
		fields = append(fields, reflect.StructField{
			Name: fmt.Sprint("Key", i),
			Type: reflect.TypeFor[any](),
			Tag:  reflect.StructTag(fmt.Sprintf("toml:%q", key)),
		})
	}
	document := reflect.New(reflect.StructOf(fields))
	err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(document.Interface())
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		first := &unknown.Errors[0]
		line, _ := first.Position()
		return nil, fmt.Errorf("line %d: unknown key %q: use one of %s",
			line, strings.Join(first.Key(), "."), strings.Join(keys, ", "))
	}
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return nil, fmt.Errorf("line %d: %w", line, err)
	}
	values := make([]any, len(keys))
	for i := range values {
		values[i] = document.Elem().Field(i).Interface()
	}
	return values, err
}

func setFlag(flags *pflag.FlagSet, name string, value any) error {
	switch v := value.(type) {
	case string, int64, bool:
		return flags.Set(name, fmt.Sprint(v))
	case []any:
		if _, repeatable := flags.Lookup(name).Value.(pflag.SliceValue); !repeatable {
			return errors.New("it takes one value, not a list")
		}
		for _, item := range v {
			if err := setFlag(flags, name, item); err != nil {
				return err
			}
		}
		return nil
	}
	return fmt.Errorf("write the value as for --%s: a string, a whole number, true, false or a list", name)
}
