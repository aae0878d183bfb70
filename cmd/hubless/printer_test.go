package main

import (
	"math"
	"strings"
	"testing"
	"time"

	"example.com/hubless/api"
)

func printOne(t *testing.T, m api.Message, asJSON bool) (line string, warned bool) {
	var out strings.Builder
	p := newPrinter(&out, asJSON, func(error) { warned = true })
	must(t, p.print(&m))
	must(t, p.flush())
	return out.String(), warned
}

func TestBodiesOfEveryKind(t *testing.T) {
	table, err := api.Map(map[string]any{"n": 1, "raw": []byte{1}, "c": api.Char('é')})
	must(t, err)
	stream, err := api.Stream(nil, float32(0.1), math.NaN(), float32(math.Inf(-1)), "<\n>", "\xff")
	must(t, err)
	const tableJSON = `{"c":"é","n":1,"raw":{"base64":"AQ=="}}`
	const streamJSON = `[null,0.1,"NaN","-Inf","<\n>",{"base64":"/w=="}]`
	for _, c := range []struct {
		m           api.Message
		plain, json string
		warns       bool
	}{
		{m: api.Empty(), json: `"kind":"none"`},
		{m: api.Text(""), json: `"kind":"text","body":""`},
		{m: api.Text("a\n\"b"), plain: "a\n\"b", json: `"kind":"text","body":"a\n\"b"`},
		{m: api.Bytes([]byte{0xff}), plain: "\xff", json: `"kind":"bytes","body_base64":"/w=="`},
		{m: table, plain: tableJSON, json: `"body":` + tableJSON},
		{m: stream, plain: streamJSON, json: `"body":` + streamJSON},
		{m: api.Message{Kind: api.JSONBody, Body: []byte("[1,\n2]")}, plain: "[1,\n2]", json: `"body":[1,2]`},
		{m: api.Message{Kind: api.JSONBody, Body: []byte("{")}, plain: "{", json: `"body_base64":"ew=="`},
		{m: api.Message{Kind: api.MapBody, Body: []byte{9}}, plain: `{"base64":"CQ=="}`, json: `"body_base64":"CQ=="`, warns: true},
	} {
		if got, warned := printOne(t, c.m, false); got != c.plain+"\n" || warned != c.warns {
			t.Errorf("printed %q, warning %v; want %q", got, warned, c.plain)
		}
		if got, _ := printOne(t, c.m, true); !strings.HasSuffix(got, c.json+"}\n") {
			t.Errorf("printed %s, want it to end with %s", got, c.json)
		}
	}
}

func TestJSONHasEveryHeader(t *testing.T) {
	m := api.Message{
		Destination: api.Topic("a.b"), ID: api.ID{Serial: 1}, Sender: "s", Timestamp: time.Unix(1, 5), Expiration: time.Unix(2, 0),
		Mode: api.Transient, Redelivered: true, DeliveryCount: 2, ReplyTo: api.Queue("q"),
		CorrelationID: "\xff", Type: "t", ContentType: "text/plain", Body: []byte("x"),
	}
	must(t, m.Properties.Set("p", int8(1)))
	const want = `{"destination":"a.b","id":"ID:0000000000000000000000000000000000000001","sender":"s",` +
		`"timestamp":"1970-01-01T00:00:01.000000005Z","expiration":"1970-01-01T00:00:02Z","mode":"transient",` +
		`"priority":4,"redelivered":true,"delivery_count":2,"reply_to":"queue:q","correlation_id":{"base64":"/w=="},` +
		`"type":"t","content_type":"text/plain","properties":{"p":1},"kind":"bytes","body":"x"}` + "\n"
	if got, _ := printOne(t, m, true); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}
