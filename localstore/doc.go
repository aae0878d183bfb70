// Package localstore is a peer's disk: small tables of keys and values, and
// blocks of messages, all written by one committer that shares each fsync
// among everyone who waits.
//
// # The lock
//
// A [Store] is a mutex, and callers guard their own state with it too. All
// that they write in one hold of it lands in one atomic commit. Methods need
// the lock unless they say otherwise. Nobody waits for a commit while holding it.
//
// # Files
//
//	hubless.format  the format's number, as text; hubless.new until creation ends
//	hubless.lock    locked while the store is open
//	commits         how many commits were confirmed
//	notes.0 notes.1 the journal of [Store.Note]
//	db/             Pebble, at its format 24, uncompressed
//
// # Keys
//
// Numbers in keys are big-endian. T is the value of a [Table].
//
//	0x00 's'                    the store's state, rewritten by each commit
//	0x00 't'                    the tally, to which each commit adds one
//	T key                       a value
//	T ID(8)                     a block's length and size (varints), and its owner's metadata
//	T+0x80 ID(8) first index(4) a run: the items that a block gained in one commit
//
// # Damage
//
// Pebble checksums all that it stores, but takes damage near the end of its
// log or manifest for a torn write, and drops the rest. Open therefore compares
// the state with the commits file, which reveals a lost end, and with the tally,
// which reveals a lost middle. The commits file is written before a commit is
// confirmed, but synced up to a second later. So one case goes unseen: a power
// cut, together with damage to what was committed in the second before it.
//
// Damage to the commits file or the journal loses no commit, and is logged.
package localstore
