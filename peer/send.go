package peer

import (
	"context"
	"errors"
	"fmt"

	"example.com/hubless/api"
)

// Send passes a message to every subscription that matches the destination, and
// returns the ID that it gave the message. The caller may reuse m and its body.
//
// Send returns once the message is on its way, and waits only while the slowest
// subscriber or the network has no room for it. [Peer.Flush] and [Peer.Close]
// wait for it to arrive. If Send fails, nobody gets the message.
func (p *Peer) Send(ctx context.Context, to api.Destination, m api.Message) (api.ID, error) {
	if err := checkDestination(to); err != nil {
		return api.ID{}, err
	}
	if to.IsPattern() {
		return api.ID{}, fmt.Errorf("%w %q: wildcards are for subscribing: name one topic to send to", api.ErrInvalidDestination, to)
	}
	if err := m.Validate(); err != nil {
		return api.ID{}, err
	}
	if m.Mode == api.Persistent {
		return api.ID{}, fmt.Errorf("%w: this peer has no store for a persistent message: send it as transient", errors.ErrUnsupported)
	}
	if err := ctx.Err(); err != nil {
		return api.ID{}, err
	}
	return p.topics.Send(ctx, to, &m)
}

// Flush waits until the peer of every live subscriber has all that was sent
// before the call. If one has been cut loose or has become unreachable since the
// last Flush, and may lack messages, the error matches [api.ErrUnconfirmed] and
// names it.
func (p *Peer) Flush(ctx context.Context) error { return p.topics.Flush(ctx) }

func checkDestination(d api.Destination) error {
	if d.IsQueue() {
		return fmt.Errorf("%w: %q is a queue, and this peer has no store: use a topic", errors.ErrUnsupported, d)
	}
	return d.Validate()
}
