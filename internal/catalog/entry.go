package catalog

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/wire"
	"example.com/hubless/selector"
)

// An Entry is a durable subscription or a declaration. It is stored and sent as
// JSON, and never changes once it is in the catalog.
type Entry struct {
	Key string `json:"key"`
	// Version rises when a subscription is replaced or removed, which discards its
	// messages, and when a declaration changes. Revision rises when only Full does.
	Version  uint64 `json:"version"`
	Revision uint64 `json:"revision,omitempty"`
	Deleted  bool   `json:"deleted,omitempty"`

	Terms     `json:"terms,omitzero"`
	Name      string  `json:"name,omitempty"`
	Owner     wire.ID `json:"owner,omitzero"` // zero for a shared subscription
	OwnerName string  `json:"ownerName,omitempty"`
	Full      bool    `json:"full,omitempty"` // its owner has all that its quota allows

	Policy `json:"policy,omitzero"`
}

// Terms are what a subscription takes.
type Terms struct {
	Topic    string `json:"topic"`
	Selector string `json:"selector,omitempty"`
	NoLocal  bool   `json:"noLocal,omitempty"`
}

// A Policy is what is declared of a destination. Zero fields mean the default.
type Policy struct {
	Destination api.Destination `json:"destination"`
	Home        wire.ID         `json:"home,omitzero"`
	HomeName    string          `json:"homeName,omitempty"`
	Quota       int64           `json:"quota,omitempty"`
	MaxAttempts int             `json:"maxAttempts,omitempty"`
	BackOff     time.Duration   `json:"backOff,omitempty"`
	MaxBackOff  time.Duration   `json:"maxBackOff,omitempty"`
	DeadLetters api.Destination `json:"deadLetters,omitzero"`
	Expired     api.Destination `json:"expired,omitzero"`
}

// DurableKey names a peer's own subscription.
func DurableKey(owner wire.ID, name string) string { return "durable/" + owner.String() + "/" + name }

// SharedKey names a shared durable subscription.
func SharedKey(name string) string { return "shared/" + name }

func policyKey(d api.Destination) string { return "declared/" + d.String() }

// A queue's name at its holder says what it is: "queue:" and a name, or "feed:"
// and a digest and the name of a shared subscription that is not durable, or the
// version and key of a durable one.
const feedPrefix = "feed:"

// FeedQueue names the queue of a shared subscription that is not durable. The
// terms are part of that, since a queue outlasts its last consumer for a while.
func FeedQueue(name string, terms Terms) string {
	return fmt.Sprintf("%s%x:%s", feedPrefix, hash([]byte(terms.Topic+"\x00"+terms.Selector)), name)
}

// FeedName returns the name that FeedQueue was given.
func FeedName(queue string) string {
	_, name, _ := strings.Cut(strings.TrimPrefix(queue, feedPrefix), ":")
	return name
}

// IsFeed reports whether FeedQueue gave a name.
func IsFeed(queue string) bool { return strings.HasPrefix(queue, feedPrefix) }

// splitQueue reverses the naming of a durable subscription's queue.
func splitQueue(queue string) (key string, version uint64, ok bool) {
	number, key, _ := strings.Cut(queue, ":")
	version, err := strconv.ParseUint(number, 10, 64)
	return key, version, err == nil
}

// IsOwned reports whether a queue is that of a peer's own durable subscription,
// which never leaves that peer.
func IsOwned(queue string) bool {
	key, _, ok := splitQueue(queue)
	return ok && strings.HasPrefix(key, "durable/")
}

// A Subscription is an entry as this peer knows it, or a feed.
type Subscription struct {
	Entry
	// Since is when it was made, on this store's clock, erring early.
	Since time.Duration `json:"since"`

	Queue   string             `json:"-"` // where its messages wait
	ID      uint64             `json:"-"` // of its key and version
	Filter  *selector.Selector `json:"-"`
	hash    uint64
	pending bool // this peer is still making it
}

func newSubscription(e Entry, since time.Duration) (s *Subscription, err error) {
	s = &Subscription{Entry: e, Since: since, Queue: fmt.Sprint(e.Version, ":", e.Key)}
	text, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	s.ID, s.hash = hash([]byte(s.Queue)), hash(text)
	s.Filter, err = selector.Compile(e.Selector)
	return s, err
}

func hash(b []byte) uint64 {
	sum := sha256.Sum256(b)
	return binary.LittleEndian.Uint64(sum[:])
}

// live reports whether it is a subscription that takes messages.
func (s *Subscription) live() bool { return s != nil && !s.Deleted && s.Topic != "" }

// compare orders entries of one key in the same way on every peer. Of a removal
// and a change that know nothing of each other, the change wins, which loses nothing.
func (s *Subscription) compare(other *Subscription) int {
	kept := func(e *Subscription) int {
		if e.Deleted {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(s.Version, other.Version), kept(s)-kept(other),
		cmp.Compare(s.Revision, other.Revision), cmp.Compare(s.hash, other.hash))
}
