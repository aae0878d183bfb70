package localstore

import (
	"encoding/binary"
	"hash/crc32"
	"strconv"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// A note starts with a CRC-32 of the rest of it (4 bytes), the length of its
	// entry (4) and the number of its commit (8), little-endian. A header of
	// zeros ends the file.
	noteHeaderSize = 16
	// pageBytes is how much is written to one file before trying the other.
	pageBytes = 32 << 10
)

// A journal keeps notes in two files. It appends to one, and starts again at
// the top of the other when all notes there are obsolete. The store's lock
// guards it.
type journal struct {
	current, other page
	settled        uint64 // notes for commits up to this one are obsolete
	buffer         []byte
}

type page struct {
	file vfs.File
	end  int64
	last uint64 // the commit of its last note
}

// Note records a small entry so that it survives a crash of the process, though
// not a power cut, until the open commit is durable. A volatile store ignores it.
func (s *Store) Note(entry []byte) error {
	if err := s.usable(); err != nil || s.db == nil {
		return err
	}
	s.want()
	s.open.dirty = true
	return s.fault.check(s.db.journal.append(s.state.Commits+1, entry))
}

// Notes returns, oldest first, the entries that Open found and whose commits
// were lost. They are found again until a commit with a write in it is durable,
// so apply them in the first one. It needs no lock.
func (s *Store) Notes() [][]byte { return s.notes }

func (j *journal) append(commit uint64, entry []byte) error {
	// One commit's notes stay in one file, so the numbers give the files' order.
	if j.current.end >= pageBytes && j.current.last < commit && j.other.last <= j.settled {
		j.current, j.other = page{file: j.other.file}, j.current
	}
	b := append(j.buffer[:0], 0, 0, 0, 0)
	b = binary.LittleEndian.AppendUint32(b, uint32(len(entry)))
	b = binary.LittleEndian.AppendUint64(b, commit)
	b = append(b, entry...)
	binary.LittleEndian.PutUint32(b, crc32.ChecksumIEEE(b[4:]))
	j.buffer = append(b, make([]byte, noteHeaderSize)...)
	_, err := j.current.file.WriteAt(j.buffer, j.current.end)
	j.current.end += int64(len(b))
	j.current.last = commit
	return err
}

// openJournal returns the entries that are not obsolete.
func (d *database) openJournal(settled uint64) [][]byte {
	older, first := d.openPage(0, settled)
	newer, second := d.openPage(1, settled)
	if older.last > newer.last {
		older, first, newer, second = newer, second, older, first
	}
	d.journal = journal{current: newer, other: older, settled: settled}
	return append(first, second...)
}

func (d *database) openPage(n int, settled uint64) (p page, entries [][]byte) {
	name := d.path("notes." + strconv.Itoa(n))
	b := d.fs.readFile(name)
	p.file = d.openFile(name)
	for len(b) >= noteHeaderSize && [noteHeaderSize]byte(b) != [noteHeaderSize]byte{} {
		size := noteHeaderSize + int64(binary.LittleEndian.Uint32(b[4:]))
		if size > int64(len(b)) || crc32.ChecksumIEEE(b[4:size]) != binary.LittleEndian.Uint32(b) {
			d.log.Warn("the store's journal is torn or damaged: some messages may be delivered again", "file", name)
			break
		}
		if p.last = binary.LittleEndian.Uint64(b[8:]); p.last > settled {
			entries = append(entries, b[noteHeaderSize:size:size])
		}
		p.end, b = p.end+size, b[size:]
	}
	return p, entries
}
