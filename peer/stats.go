package peer

// Stats are a peer's totals since it opened.
type Stats struct {
	// Sent counts topic messages, and Received those passed to a
	// consumer's buffer, once for each consumer.
	Sent, Received uint64
	// Datagrams counts first transmissions of data, and Repairs later ones.
	Datagrams, Repairs uint64
	// NAKs counts this peer's requests for repair, and Gaps its gap errors.
	NAKs, Gaps uint64

	// The rest count dropped datagrams. Malformed ones could not be decoded.
	// Foreign ones were not Hubless's, or came from no known peer. WrongKey ones
	// failed authentication. Replayed ones had been seen before, or were not yet
	// expected; some are a normal side effect of repair.
	Malformed, Foreign, WrongKey, Replayed uint64
}

// Stats returns the totals so far.
func (p *Peer) Stats() Stats {
	counters, drops := &p.topics.Counters, &p.port.Drops
	return Stats{
		Sent: p.topics.Sent(), Received: counters.Received.Load(),
		Datagrams: counters.Datagrams.Load(), Repairs: counters.Repairs.Load(),
		NAKs: counters.NAKs.Load(), Gaps: counters.Gaps.Load(),
		Malformed: drops.Malformed.Load(), Foreign: drops.Foreign.Load(),
		WrongKey: drops.WrongKey.Load(), Replayed: drops.Replayed.Load(),
	}
}
