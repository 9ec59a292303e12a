// Package bookmarkfile remembers how far a program has processed a replay.
package bookmarkfile

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/fault"
	"github.com/callsign-mq/callsign/internal/mapfile"
	"github.com/callsign-mq/callsign/internal/message"
)

// After the header come two slots that are written in turn, so a torn write
// leaves the bookmark before it. Each has four little-endian words:
//
//	turn | epoch | position | XXH3 of the first three
const (
	magic     = "callsign bookmark 1\n"
	slotBytes = 32
	sumAt     = 24
)

// A File holds one bookmark. It is not safe for concurrent use.
type File struct {
	file     *mapfile.File
	slots    []byte
	turn     uint64
	bookmark message.Bookmark
}

// Open locks the file at path, which is made if need be, for the client name.
func Open(path, name string) (*File, error) {
	file, content, err := mapfile.Lock(path)
	if err == nil {
		f := &File{file: file}
		if err = f.load(content, name); err == nil {
			return f, nil
		}
		err = errors.Join(err, file.Close())
	}
	return nil, fmt.Errorf("bookmark file %q: %w", path, err)
}

// decode takes the newest sound slot of a file's content, which may be empty.
func (f *File) decode(content []byte, name string) error {
	if len(content) == 0 {
		return nil
	}
	_, slots, err := mapfile.Decode(content, magic, name)
	if err != nil {
		return err
	}
	for ; len(slots) >= slotBytes; slots = slots[slotBytes:] {
		word := func(i int) uint64 { return binary.LittleEndian.Uint64(slots[8*i:]) }
		if word(3) == xxh3.Hash(slots[:sumAt]) && word(0) > f.turn {
			f.turn = word(0)
			f.bookmark = message.Bookmark{Epoch: message.Epoch(word(1)), Position: message.Position(word(2))}
		}
	}
	if f.turn == 0 {
		return fault.New(fault.Damaged, "it holds no sound bookmark; move the file away to start afresh")
	}
	return nil
}

func (f *File) load(content []byte, name string) error {
	if err := f.decode(content, name); err != nil {
		return err
	}
	content = mapfile.Header{Magic: magic, Name: name}.Encode(2 * slotBytes)
	start := len(content) - 2*slotBytes
	f.slots = content[start:]
	f.write()
	f.write()
	mapped, err := f.file.Replace(content)
	if err != nil {
		return err
	}
	f.slots = mapped[start:]
	return nil
}

// Bookmark returns what was saved last, or the zero Bookmark.
func (f *File) Bookmark() message.Bookmark { return f.bookmark }

// Save records b with no system call. It survives the death of the process.
func (f *File) Save(b message.Bookmark) {
	if b != f.bookmark {
		f.bookmark = b
		f.write()
	}
}

func (f *File) write() {
	f.turn++
	slot := f.slots[f.turn%2*slotBytes:]
	binary.LittleEndian.PutUint64(slot, f.turn)
	binary.LittleEndian.PutUint64(slot[8:], uint64(f.bookmark.Epoch))
	binary.LittleEndian.PutUint64(slot[16:], uint64(f.bookmark.Position))
	mapfile.Store(slot[sumAt:], xxh3.Hash(slot[:sumAt]))
}

// Sync makes what has been saved survive the loss of power too.
func (f *File) Sync() error { return f.file.Sync() }

// Close syncs and unlocks the file, which must not be used again.
func (f *File) Close() error { return f.file.Close() }
