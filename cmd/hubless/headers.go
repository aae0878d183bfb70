package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.com/hubless/api"
)

// headerFlags adds the flags for a message's headers and properties. Once they are
// parsed, the result builds that message.
func headerFlags(cmd *cobra.Command) func() (api.Message, error) {
	var m api.Message
	f := cmd.Flags()
	priority := f.Int("priority", api.DefaultPriority, "priority `N`, from 0 (lowest) to 9")
	f.DurationVar(&m.TimeToLive, "ttl", 0, "let each message expire after this `DURATION`, such as 30s (default: never)")
	transient := f.Bool("transient", false, "do not wait for the disk, nor for durable subscribers that are away")
	f.StringVar(&m.Type, "type", "", "the application's `NAME` for this sort of message")
	f.StringVar(&m.CorrelationID, "correlation-id", "", "`TEXT` that links the message to another")
	replyTo := f.String("reply-to", "", "the `DESTINATION` for answers")
	properties := f.StringArray("property", nil, "set a property by `NAME[:TYPE]=VALUE`; repeatable")

	return func() (api.Message, error) {
		var err error
		if *transient {
			m.Mode = api.Transient
		}
		if *replyTo != "" {
			if m.ReplyTo, err = parseTarget(*replyTo); err != nil {
				return m, fmt.Errorf("--reply-to: %w", err)
			}
		}
		for _, property := range *properties {
			if err := setProperty(&m.Properties, property); err != nil {
				return m, fmt.Errorf("--property %.80q: %w", property, err)
			}
		}
		err = errors.Join(m.SetPriority(*priority), m.Validate())
		return m, err
	}
}

// setProperty reads NAME=VALUE or NAME:TYPE=VALUE.
func setProperty(properties *api.Properties, arg string) (err error) {
	name, text, ok := strings.Cut(arg, "=")
	if !ok {
		return errors.New("write NAME=VALUE or NAME:TYPE=VALUE")
	}
	value := inferValue(text)
	if colon := strings.LastIndexByte(name, ':'); colon >= 0 {
		if value, err = typedValue(name[colon+1:], text); err != nil {
			return err
		}
		name = name[:colon]
	}
	if _, taken := properties.Get(name); taken {
		return errors.New("that name is given twice: keep one")
	}
	return properties.Set(name, value)
}

// plainNumber leaves out what is more likely a code than a quantity, such as 007, +49 or 1e5.
var plainNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?$`)

// inferValue gives text the type that it would have in a selector.
func inferValue(text string) any {
	kind := "bool"
	if plainNumber.MatchString(text) {
		if kind = "int"; strings.Contains(text, ".") {
			kind = "float"
		}
	}
	if value, err := typedValue(kind, text); err == nil {
		return value
	}
	return text
}

func typedValue(kind, text string) (any, error) {
	switch kind {
	case "string":
		return text, nil
	case "int":
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n, nil
		}
		return nil, errors.New("an int is a whole number that fits in 64 bits")
	case "float":
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return f, nil
		}
		return nil, errors.New("a float is a number such as 41.2 or 1e-3 that fits in 64 bits")
	case "bool":
		if text == "true" || text == "false" {
			return text == "true", nil
		}
		return nil, errors.New("a bool is true or false")
	}
	return nil, fmt.Errorf("unknown type %q: use string, int, float or bool; a name with a colon needs one after it", kind)
}
