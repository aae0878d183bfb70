package localstore

import (
	"bytes"
	"encoding/binary"
)

// A Table is a space of keys, or of blocks. Its value is stored.
type Table byte

// These tables hold keys and values.
const (
	Settings Table = iota + 1
	Catalog
	Routes
	Marks
	Cursors
)

// These tables hold blocks.
const (
	Queues Table = iota + 0x40
	Logs
)

// runPrefix is added to a table to give the prefix of its blocks' runs.
const runPrefix = 0x80

func (t Table) key(key []byte) []byte {
	return append(append(make([]byte, 0, 1+len(key)), byte(t)), key...)
}

func (t Table) blockKey(id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 9), byte(t)), id)
}

func (t Table) runKey(id uint64, first int) []byte {
	key := append(make([]byte, 0, 13), runPrefix+byte(t))
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(key, id), uint32(first))
}

// Set stores a copy of value under key, in the open commit.
func (s *Store) Set(t Table, key, value []byte) {
	s.write(write{kind: setKey, key: t.key(key), value: bytes.Clone(value)})
}

// Delete removes key, in the open commit.
func (s *Store) Delete(t Table, key []byte) {
	s.write(write{kind: deleteKey, key: t.key(key)})
}

// Get returns a copy of a value. It may miss writes that are not yet durable.
func (s *Store) Get(t Table, key []byte) (value []byte, found bool, err error) {
	if err := s.usable(); err != nil || s.db == nil {
		return nil, false, err
	}
	return s.db.get(t.key(key))
}

// Scan gives each a copy of every key and value, in the order of the keys,
// until it returns an error. It may miss writes that are not yet durable.
func (s *Store) Scan(t Table, each func(key, value []byte) error) error {
	if err := s.usable(); err != nil || s.db == nil {
		return err
	}
	return s.db.scan(t.key(nil), (t + 1).key(nil), func(key, value []byte) error {
		return each(bytes.Clone(key[1:]), value)
	})
}
