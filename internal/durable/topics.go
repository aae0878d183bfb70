// Package durable brings topic messages to durable and shared subscriptions.
//
// A sender appends to a log, one for each of its streams, notes which durable
// subscriptions it owes each block to, and multicasts after fsync. A subscriber
// stores messages together with its cursor in that log, and confirms. Multicast is
// only the fast path: after any doubt, the subscriber fetches what is owed over a
// link, from the sender or from a keeper that has a copy.
//
// Shared subscriptions, and the sender's own, need no log: they are queues that
// the sender holds, filled in the same commit.
//
// The store's lock guards all state here. Methods need it unless they take a
// context or say otherwise.
package durable

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"example.com/hubless/api"
	"example.com/hubless/internal/catalog"
	"example.com/hubless/internal/directory"
	"example.com/hubless/internal/link"
	"example.com/hubless/internal/queue"
	"example.com/hubless/internal/topic"
	"example.com/hubless/internal/wire"
	"example.com/hubless/localstore"
)

const (
	// maxUnpublished is how many bytes may wait for fsync and multicast before sends wait too.
	maxUnpublished = 8 << 20
	// volatileDebt is how much a peer without a directory may owe one subscription
	// before its sends wait.
	volatileDebt = 16 << 20
)

// Config is what Topics needs of its peer.
type Config struct {
	Catalog   *catalog.Catalog
	Holder    *queue.Holder
	Engine    *topic.Engine
	Retention time.Duration
}

// Topics is one peer's logs, and its side of its own durable subscriptions.
type Topics struct {
	Config
	*catalog.Env
	born time.Duration

	logs     map[logID]*log
	accounts map[uint64]*account // by subscription ID, for other peers' durable ones
	lostAt   [wire.MaxGroups]time.Duration
	retained int64
	withdraw func() // its record in the directory
	news     bool   // subscribers should be told to fetch

	outbox              []wire.Item // on disk, to be multicast
	logged, unpublished int64       // bytes
	publishing          chan struct{}
	progressed          chan struct{}
	steps               int // rises with progress

	copies map[wire.ID]*copier
	follower

	reader, runReader wire.Reader
	matched           []*catalog.Subscription
	used              atomic.Bool // something has been logged
	started           bool
}

// An account is what this peer owes one subscription.
type account struct {
	*catalog.Subscription
	count, bytes int64
	quota        int64 // zero until looked up
	gap          bool  // it was learnt of too late
	// handed is, for each log, the last message owed that only a keeper has now.
	handed map[logID]uint64
}

// Load restores the logs from the store.
func Load(config Config) (*Topics, error) {
	t := &Topics{
		Config: config, Env: config.Catalog.Env, publishing: make(chan struct{}, 1),
		logs: map[logID]*log{}, accounts: map[uint64]*account{}, copies: map[wire.ID]*copier{},
	}
	t.born = t.Store.Now()
	t.init(t)
	for s := range t.Catalog.Subscriptions() {
		if t.isRemote(s) {
			t.accounts[s.ID] = &account{Subscription: s}
		}
	}
	return t, t.restore()
}

// Start begins multicasting, following and trimming.
func (t *Topics) Start() {
	t.started = true
	for s := range t.Catalog.Subscriptions() {
		t.follow(nil, s)
	}
	for _, policy := range t.Catalog.Policies() {
		if !policy.Destination.IsQueue() && len(t.logs) > 0 {
			t.copyTo(policy.Home)
		}
	}
	t.Go(t.publish)
	t.Go(t.tend)
	t.Go(t.listen)
}

// isRemote reports whether a subscription is reached by way of the log.
func (t *Topics) isRemote(s *catalog.Subscription) bool {
	return s != nil && s.Owner != wire.ID{} && s.Owner != t.Self.ID
}

// OnChange is the catalog's hook.
func (t *Topics) OnChange(before, after *catalog.Subscription) {
	replaced := before == nil || after == nil || before.ID != after.ID
	if replaced && before != nil {
		if slices.ContainsFunc(t.Directory.Claims(wire.Role{Consumes: before.Queue}), func(c directory.Claim) bool { return c.Peer == t.Self }) {
			t.Trouble(fmt.Errorf("%w: the subscription %q was removed or replaced by a peer that could not reach this one, "+
				"so its consumer gets nothing more: subscribe again", api.ErrConflict, before.Name))
		}
		t.Holder.Discard(before.Queue)
		t.closeAccount(before.ID)
	}
	if t.isRemote(after) {
		if replaced {
			t.accounts[after.ID] = &account{}
		}
		t.accounts[after.ID].Subscription = after
	}
	if replaced && after != nil && (after.Owner == wire.ID{} || t.isRemote(after)) {
		t.backfill(after)
	}
	if t.started && (replaced || before.Terms != after.Terms) {
		t.follow(before, after)
	}
}

// Needed reports whether a message that is not persistent must go through Send, rather
// than straight to the topic engine. It needs no lock.
func (t *Topics) Needed() bool { return t.Catalog.Any() || t.used.Load() }

// Send passes a valid message to all the subscriptions of its destination, a topic.
func (t *Topics) Send(ctx context.Context, m *api.Message) (queue.Receipt, error) {
	mode, logged := m.Mode, false
	if m.Sender, m.Timestamp = t.Self.Name, time.Now(); mode != api.Persistent {
		m.Mode = api.Transient
	}
	stream := t.Engine.Mapping.Stream(m.Destination.Name(), m.Priority())
	err := t.Holder.Enter(ctx, func() (queue.Obstacle, error) {
		m.ID = t.nextID(stream)
		t.match(m)
		// Without a directory, the log lets a default send be confirmed or handed over.
		logged = mode == api.Persistent || mode == api.DefaultDelivery && (t.unpublished > 0 || t.anyRemote())
		return t.admit(m, mode, logged)
	})
	if err != nil {
		return queue.Receipt{}, err
	}
	if !logged {
		return t.sendTransient(ctx, m)
	}
	defer t.Store.Unlock()

	if t.logged == 0 {
		t.used.Store(true)
	}
	item := wire.Item(bytes.Clone(t.Holder.Seal(m, m.ID)))
	l := t.log(logID{t.Self.Epoch, stream}, t.born, false)
	b := l.append(item)
	t.logged, t.unpublished = t.logged+int64(len(item)), t.unpublished+int64(len(item))
	var waits []func(context.Context) error
	for _, s := range t.matched {
		if t.isRemote(s) {
			b.owe(s.ID, item)
		} else if wait := t.Holder.Put(s.Queue, item, mode); wait != nil {
			waits = append(waits, wait)
		}
	}
	receipt := queue.Receipt{ID: m.ID}
	if t.Store.Persistent() {
		receipt.Commit = t.Store.Commit(localstore.Now)
	} else if mode == api.Persistent {
		receipt.Until = t.until(l, l.last, t.anyRemote(), waits)
	}
	return receipt, nil
}

// sendTransient multicasts, and then fills the queues held here. It releases the lock.
func (t *Topics) sendTransient(ctx context.Context, m *api.Message) (receipt queue.Receipt, err error) {
	feedsQueues := false
	for _, s := range t.matched {
		feedsQueues = feedsQueues || !t.isRemote(s)
	}
	t.Store.Unlock()
	if receipt.ID, err = t.Engine.Send(ctx, m.Destination, m); err != nil || !feedsQueues {
		return receipt, err
	}
	t.Store.Lock()
	defer t.Store.Unlock()
	item := t.Holder.Seal(m, receipt.ID)
	t.match(m)
	for _, s := range t.matched {
		if !t.isRemote(s) {
			t.Holder.Put(s.Queue, item, api.Transient)
		}
	}
	return receipt, nil
}

func (t *Topics) nextID(stream wire.Stream) api.ID {
	id := api.ID{Origin: t.Self.Epoch, Serial: uint64(stream)<<56 | wire.LoggedSerial | 1}
	if l := t.logs[logID{t.Self.Epoch, stream}]; l != nil {
		id.Serial += l.last
	}
	return id
}

// match sets t.matched to the subscriptions that take one of this peer's messages.
func (t *Topics) match(m *api.Message) {
	t.matched = t.matched[:0]
	for _, s := range t.Catalog.Matching(m.Destination.Name()) {
		if (!s.NoLocal || s.Owner != t.Self.ID) && s.Filter.Matches(m) {
			t.matched = append(t.matched, s)
		}
	}
}

func (t *Topics) anyRemote() bool {
	for _, s := range t.matched {
		if t.isRemote(s) {
			return true
		}
	}
	return false
}

// admit says whether all of t.matched can take a message.
func (t *Topics) admit(m *api.Message, mode api.DeliveryMode, logged bool) (obstacle queue.Obstacle, err error) {
	absent := ""
	for _, s := range t.matched {
		if !t.isRemote(s) {
			obstacle, err = t.Holder.Admit(s.Queue, len(m.Body), mode)
		} else if logged {
			if obstacle, err = t.accounts[s.ID].admit(t, len(m.Body)); !t.Store.Persistent() && t.Directory.Find(s.Owner) == nil {
				absent = s.Name
			}
		}
		if err != nil || obstacle.Gone != nil {
			return obstacle, err
		}
	}
	if !logged {
		return obstacle, nil
	}
	if t.unpublished > maxUnpublished {
		return queue.Obstacle{Gone: t.progress()}, nil
	}
	policy, _ := t.Catalog.Declared(m.Destination)
	copied := t.copyTo(policy.Home)
	if !t.Store.Persistent() && (absent != "" || mode == api.Persistent) && !copied && !t.copyToKeeper() {
		if absent != "" {
			return obstacle, fmt.Errorf("%w: the durable subscription %q is away, and this peer has no directory to keep the message in: "+
				"give it one, run a keeper, or send as transient", api.ErrUnattended, absent)
		} else if !t.anyRemote() {
			return obstacle, fmt.Errorf("%w: a persistent message needs a disk: give this peer a directory, or run a keeper", api.ErrUnattended)
		}
	}
	return obstacle, t.Store.Room(len(m.Body))
}

func (a *account) admit(t *Topics, size int) (queue.Obstacle, error) {
	if a.quota == 0 {
		a.quota = t.Catalog.PolicyFor(api.Topic(a.Topic)).Quota
	}
	over, waits := a.Full || a.bytes+int64(size) > a.quota && (a.count > 0 || t.Store.Persistent()), false
	if !t.Store.Persistent() && !a.Full {
		waits = over || a.bytes >= volatileDebt
	}
	if !over && !waits {
		return queue.Obstacle{}, nil
	}
	err := fmt.Errorf("%w: the durable subscription %q of %q has too many messages waiting: "+
		"let it consume them, unsubscribe it, or declare a larger quota for %s", api.ErrQuota, a.Name, a.OwnerName, a.Topic)
	if waits {
		return queue.Obstacle{Gone: t.progress(), Stalled: err}, nil
	}
	return queue.Obstacle{}, err
}

// Reconsider applies a change of declarations.
func (t *Topics) Reconsider() {
	for _, a := range t.accounts {
		a.quota = 0
	}
}

// until waits, for a peer without a directory, until a message is on other peers' disks.
func (t *Topics) until(l *log, position uint64, owed bool, others []func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		err := t.Holder.Watch(ctx, t.progress, func() bool { return l.copied >= position || owed && len(l.owed(position)) == 0 })
		for _, wait := range others {
			err = errors.Join(err, wait(ctx))
		}
		return err
	}
}

func (t *Topics) progress() <-chan struct{} {
	if t.progressed == nil {
		t.progressed = make(chan struct{})
	}
	return t.progressed
}

func (t *Topics) advance() {
	if t.steps++; t.progressed != nil {
		close(t.progressed)
		t.progressed = nil
	}
}

// publish multicasts what is on disk, in the order of its logs.
func (t *Topics) publish() {
	var r wire.Reader
	for t.Life.Err() == nil {
		t.Store.Lock()
		items := t.outbox
		t.outbox = nil
		t.Store.Unlock()
		if len(items) == 0 {
			t.Sleep(time.Hour, t.publishing)
			continue
		}
		size := 0
		for _, item := range items {
			if size += len(item); r.ReadItem(item) != nil {
				continue
			}
			m := r.Message
			if deadline := item.Times().Deadline; deadline != 0 {
				m.TimeToLive = max(deadline-t.Store.Now(), 1)
			}
			// It fails only when the peer closes, and subscribers then get a gap.
			_ = t.Engine.Publish(t.Life, &m)
		}
		t.Store.Lock()
		t.unpublished -= int64(size)
		t.advance()
		t.Store.Unlock()
	}
}

func (t *Topics) enqueue(items []wire.Item) {
	t.outbox = append(t.outbox, items...)
	link.Nudge(t.publishing)
	for _, c := range t.copies {
		link.Nudge(c.wake)
	}
}

// Holdings lists what is owed to other peers' subscriptions.
func (t *Topics) Holdings() (holdings []queue.Holding) {
	for _, a := range t.accounts {
		if a.count > 0 {
			holdings = append(holdings, queue.Holding{
				Destination: api.Topic(a.Topic), Subscription: a.Name, Subscriber: a.OwnerName, Messages: a.count, Bytes: a.bytes,
			})
		}
	}
	return holdings
}
