package membership

import (
	"fmt"
	"net/netip"
	"sync"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/wire"
)

const (
	// The same complaint is made at most this often.
	complainEvery = 10 * time.Minute
	maxComplaints = 256
	// Strangers are answered at most this often, since anyone can pose as one.
	answerStrangerEvery = 100 * time.Millisecond
)

// strangers rations what is said to, and about, peers that cannot be worked with.
type strangers struct {
	mu         sync.Mutex
	complaints map[complaint]bool
	since      time.Time
	answeredAt time.Time
	lastHeard  netip.AddrPort // with another key
}

type complaint struct {
	about any
	cause error
}

func (s *strangers) isNews(about any, cause error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.since) > complainEvery {
		s.complaints, s.since = map[complaint]bool{}, time.Now()
	}
	if s.complaints[complaint{about, cause}] || len(s.complaints) >= maxComplaints {
		return false
	}
	s.complaints[complaint{about, cause}] = true
	return true
}

// OnStranger takes note of a peer with another key or protocol version.
func (m *Membership) OnStranger(from netip.AddrPort, otherVersion, asking bool) {
	s := &m.strangers
	s.mu.Lock()
	answer := asking && time.Since(s.answeredAt) >= answerStrangerEvery
	if answer {
		s.answeredAt = time.Now()
	}
	if !otherVersion {
		s.lastHeard = from
	}
	s.mu.Unlock()

	if otherVersion {
		// Answering only once keeps two versions from answering each other for ever.
		if answer = s.isNews(from, wire.ErrVersion); answer {
			m.Trouble(fmt.Errorf("%w: the peer at %v does not speak protocol version %d: "+
				"run the same release on every peer", api.ErrIncompatible, from, wire.Version))
		}
	}
	if answer { // it cannot read the beacon, but can tell that it is not alone
		m.announce(wire.KindBeacon, m.Port.Group(BeaconGroup()))
	}
}

// checkAlone complains if all that has been heard lately is peers with another
// key. Beside peers of our own, they are just another cluster.
func (m *Membership) checkAlone() {
	m.strangers.mu.Lock()
	from := m.strangers.lastHeard
	m.strangers.lastHeard = netip.AddrPort{}
	m.strangers.mu.Unlock()
	if from.IsValid() && len(m.Names()) == 0 && m.strangers.isNews(nil, api.ErrWrongKey) {
		m.Trouble(fmt.Errorf("%w: the only peers heard, such as the one at %v, use another key: "+
			"to join them, copy their key file to this host", api.ErrWrongKey, from))
	}
}

func (m *Membership) unresolved(seed Seed, err error) {
	if m.ctx.Err() == nil && m.strangers.isNews(seed, api.ErrInvalidConfig) {
		m.Trouble(fmt.Errorf("cannot look up %q to join it, and will keep trying: %w: check the name", seed.Host, err))
	}
}
