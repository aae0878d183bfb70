package testnet

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/hubless/api"
	"example.com/hubless/peer"
)

// play records a script, whose steps are "WHO VERB WHAT". Consumers x and y take from
// the queue and acknowledge by hand, and auto does so by itself. Consumer d has a durable
// subscription, and p and q share one. Senders send to the queue, or publish to the topic.
func play(t *testing.T, script string) *History {
	consumers := map[string]Consumer{
		"x":    {Name: "x", From: jobs(), Mode: peer.ClientAck},
		"y":    {Name: "y", From: jobs(), Mode: peer.IndividualAck},
		"auto": {Name: "auto", From: jobs()},
		"d":    {Name: "d", From: api.Topic("prices.>"), Subscription: "audit"},
		"p":    {Name: "p", From: prices(), Subscription: "pool"},
		"q":    {Name: "q", From: prices(), Subscription: "pool"},
		"far":  {Name: "far", From: api.Topic("news"), Subscription: "news"},
	}
	h := &History{}
	for step := range strings.SplitSeq(script, ",") {
		words := append(strings.Fields(step), "")
		who, c, what := words[0], consumers[words[0]], words[2]
		do := map[string]func(){
			"sends":       func() { h.Sending(who, jobs(), what)(nil) },
			"publishes":   func() { h.Sending(who, prices(), what)(nil) },
			"fails":       func() { h.Sending(who, jobs(), what)(api.ErrQuota) },
			"doubts":      func() { h.Sending(who, jobs(), what)(api.ErrInDoubt) },
			"dies-in":     func() { h.Sending(who, jobs(), what) },
			"opens":       func() { h.Subscribing(c)(nil) },
			"tries":       func() { h.Subscribing(c) },
			"stops":       func() { h.Stopped(c) },
			"gets":        func() { h.Delivered(c, what, false) },
			"regets":      func() { h.Delivered(c, what, true) },
			"buries":      func() { h.DeadLettered(c, what) },
			"misses":      func() { h.Gap(c, what) },
			"acks":        func() { h.Acknowledging(c, strings.Split(what, "+")...)(nil) },
			"doubts-ack":  func() { h.Acknowledging(c, what)(api.ErrInDoubt) },
			"dies-in-ack": func() { h.Acknowledging(c, what) },
		}[words[1]]
		if do == nil {
			t.Fatalf("unknown step %q", step)
		}
		do()
	}
	return h
}

func TestCheck(t *testing.T) {
	for script, want := range map[string][]Kind{
		"a sends 1, a sends 2, x gets 1, x gets 2, x acks 1+2": nil,
		"a sends 1":                            {Lost},
		"a sends 1, x gets 1":                  {Lost},
		"a sends 1, x misses a":                {Lost},
		"a sends 1, auto gets 1":               nil,
		"a sends 1, x gets 1, x buries 1":      nil,
		"a sends 1, x gets 1, x dies-in-ack 1": nil,
		"a doubts 1, a dies-in 2, a fails 3":   nil,

		"d opens, a publishes 1":                              {Lost},
		"d tries, a publishes 1":                              nil,
		"a publishes 1, d opens":                              nil,
		"a publishes 1, d opens, d gets 1":                    nil,
		"d opens, d stops, a publishes 1, d opens":            {Lost},
		"far opens, a publishes 1":                            nil,
		"d opens, a publishes 1, d misses a":                  nil,
		"d opens, a publishes 1, d misses b":                  {Lost},
		"d opens, p opens, a publishes 1, d gets 1":           {Lost},
		"d opens, p opens, a publishes 1, d misses a":         {Lost},
		"d opens, p opens, a publishes 1, d gets 1, q gets 1": nil,

		"x gets 1":                                    {Phantom},
		"auto gets 1, a sends 1":                      {Phantom},
		"a fails 1, x gets 1":                         {Phantom},
		"far opens, a publishes 1, far gets 1":        {Phantom},
		"a doubts 1, a dies-in 2, x gets 1, x gets 2": nil,

		"a sends 1, x gets 1, x acks 1, y regets 1":                 {DeliveredAfterAck},
		"a sends 1, x gets 1, x acks 1, x buries 1":                 {DeliveredAfterAck},
		"a sends 1, x gets 1, x doubts-ack 1, y regets 1, y acks 1": nil,
		"a sends 1, x gets 1, y regets 1, y acks 1, x doubts-ack 1": nil,
		"a sends 1, x gets 1, y regets 1, y acks 1, x acks 1":       {AckedTwice},
		"a sends 1, x gets 1, auto gets 1":                          {Unmarked},
		"a sends 1, x regets 1, auto gets 1":                        {Unmarked},
		"p opens, a publishes 1, p gets 1, q gets 1":                {Unmarked},

		"a sends 1, a sends 2, auto gets 2, auto gets 1":                               {OutOfOrder},
		"a sends 1, a sends 2, auto gets 2, auto regets 1":                             nil,
		"a sends 1, b sends 2, auto gets 2, auto gets 1":                               nil,
		"a sends 1, a sends 2, x gets 2, x acks 2, auto gets 1":                        nil,
		"x tries, auto opens, a sends 1, a sends 2, auto gets 2, auto gets 1":          nil,
		"d opens, auto opens, a sends 1, a sends 2, auto gets 2, auto gets 1":          {OutOfOrder},
		"x opens, a sends 1, a sends 2, x stops, auto opens, auto gets 2, auto gets 1": {OutOfOrder},
		"auto opens, a sends 1, a sends 2, auto gets 2, auto gets 1, x opens":          {OutOfOrder},
	} {
		var got []Kind
		for _, v := range play(t, script).Check() {
			got = append(got, v.Kind)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestViolationShowsItsEvents(t *testing.T) {
	simulate(t, func(t *testing.T, _ *Network) {
		got := play(t, "a sends 1, a sends 2, auto gets 1, auto gets 2, x gets 1").Check()[0].String()
		const want = `repeated without the mark: "1" in "queue:jobs"
	00:00:00.000000 "a" began to send "1" to "queue:jobs"
	00:00:00.000000 "a" had confirmed the send of "1" to "queue:jobs"
	00:00:00.000000 "auto" of "queue:jobs" received "1"
	00:00:00.000000 "x" of "queue:jobs" received "1"`
		if got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	})
}

func TestHistoryIsSafeForConcurrentUse(t *testing.T) {
	var h History
	var senders sync.WaitGroup
	for _, name := range strings.Split("abcdefgh", "") {
		senders.Go(func() {
			h.Sending(name, jobs(), name)(nil)
			h.Check()
		})
	}
	senders.Wait()
	between(t, "lost messages", len(h.Check()), 8, 8)
}
