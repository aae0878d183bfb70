package api_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"example.com/hubless/api"
)

func TestPriority(t *testing.T) {
	var m api.Message
	if m.Priority() != api.DefaultPriority {
		t.Errorf("the zero message has priority %d", m.Priority())
	}
	for p := range 10 {
		if err := m.SetPriority(p); err != nil || m.Priority() != p {
			t.Errorf("SetPriority(%d) gave %d, %v", p, m.Priority(), err)
		}
	}
	for _, p := range []int{-1, 10, 260} {
		wantError(t, m.SetPriority(p), api.ErrInvalidMessage, "0 to 9")
	}
	if m.Priority() != 9 {
		t.Errorf("a refused priority left %d", m.Priority())
	}
}

func TestValidate(t *testing.T) {
	body, header := make([]byte, api.MaxBodySize+1), strings.Repeat("x", api.MaxHeaderLength+1)
	for _, m := range []api.Message{
		{}, api.Empty(),
		{Body: body[1:], CorrelationID: header[1:], Type: header[1:], ContentType: header[1:]},
		{Kind: api.JSONBody, Mode: api.Persistent, TimeToLive: 1, ReplyTo: api.Queue("q")},
	} {
		if err := m.Validate(); err != nil {
			t.Error(err)
		}
	}
	for _, c := range []struct {
		m      api.Message
		target error
		phrase string
	}{
		{api.Message{Kind: 6}, api.ErrInvalidMessage, "BodyKind(6)"},
		{api.Message{Mode: 3}, api.ErrInvalidMessage, "DeliveryMode(3)"},
		{api.Message{Kind: api.NoBody, Body: body[:1]}, api.ErrInvalidMessage, "NoBody"},
		{api.Message{TimeToLive: -1}, api.ErrInvalidMessage, "negative"},
		{api.Message{ReplyTo: api.Topic("a.*")}, api.ErrInvalidDestination, "pattern"},
		{api.Message{ReplyTo: api.Queue("")}, api.ErrInvalidMessage, "ReplyTo"},
		{api.Bytes(body), api.ErrTooLarge, "67108865 bytes in the body, and the limit is 67108864"},
		{api.Message{CorrelationID: header}, api.ErrTooLarge, "CorrelationID"},
		{api.Message{Type: header}, api.ErrTooLarge, " Type"},
		{api.Message{ContentType: header}, api.ErrTooLarge, "ContentType"},
		{api.Message{Properties: api.EncodedProperties(body)}, api.ErrTooLarge, "properties"},
	} {
		wantError(t, c.m.Validate(), c.target, c.phrase)
	}
}

func TestCloneSharesNothing(t *testing.T) {
	m := api.Text("body")
	m.Type, m.ReplyTo = "order", api.Queue("q")
	set(t, &m.Properties, "n", 1)
	clone := m.Clone()
	if !reflect.DeepEqual(clone, m) {
		t.Fatalf("clone = %+v, want %+v", clone, m)
	}
	clear(m.Body)
	clear(m.Properties.Encoded())
	if clone.Text() != "body" || clone.Properties.Len() != 1 {
		t.Errorf("the clone changed with its original: %+v", clone)
	}
}

func TestSendPathDoesNotAllocate(t *testing.T) {
	body := []byte("body")
	allocations := testing.AllocsPerRun(100, func() {
		m := api.Bytes(body)
		m.ReplyTo = api.Queue("réponses")
		m.Properties = api.EncodedProperties(m.Properties.Encoded())
		if m.SetPriority(7) != nil || m.Validate() != nil || api.Topic("prices.*").Validate() != nil {
			t.Error("a valid message was refused")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations per message", allocations)
	}
}

func TestIDAsText(t *testing.T) {
	const text = "ID:ab00000000000000000000010000000000000102"
	id := api.ID{Origin: [12]byte{0: 0xab, 11: 1}, Serial: 258}
	if got, err := id.MarshalText(); err != nil || string(got) != text {
		t.Errorf("MarshalText = %s, %v", got, err)
	}
	var parsed api.ID
	if !parsed.IsZero() || id.IsZero() {
		t.Error("IsZero is wrong")
	}
	if err := parsed.UnmarshalText([]byte(text)); err != nil || parsed != id {
		t.Errorf("UnmarshalText gave %v, %v", parsed, err)
	}
	for _, bad := range []string{"", text[3:], text + "00", text + "x", text[:41]} {
		wantError(t, parsed.UnmarshalText([]byte(bad)), api.ErrInvalidMessage)
	}
}

func TestGapErrorQuotesTheSender(t *testing.T) {
	var err error = &api.GapError{Sender: "a\nb", Destination: api.Topic("t.>"), Reason: "it died"}
	const want = `messages from "a\nb" to "t.>" may be missing: it died`
	if !errors.Is(err, api.ErrGap) || err.Error() != want {
		t.Errorf("error = %v, want %s", err, want)
	}
}
