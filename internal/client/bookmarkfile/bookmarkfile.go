// Package bookmarkfile remembers how far a program has processed a replay.
package bookmarkfile

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/client/mapfile"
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
	unsaved  error // why the file does not have bookmark yet
}

// Open locks the file at path, which is made if need be, for the client name.
func Open(path, name string) (*File, error) {
	file, content, err := mapfile.Lock(path)
	if err == nil {
		f := &File{file: file}
		err = f.load(content, name)
		if err == nil {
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

// load maps a file that exists in place, which needs no room.
func (f *File) load(content []byte, name string) error {
	if err := f.decode(content, name); err != nil {
		return err
	}
	fresh := mapfile.Header{Magic: magic, Name: name}.Encode(2 * slotBytes)
	start := len(fresh) - 2*slotBytes
	var mapped []byte
	var err error
	if len(content) == len(fresh) {
		mapped, err = f.file.Map()
	} else {
		f.slots = fresh[start:]
		f.write()
		f.write()
		mapped, err = f.file.Replace(fresh)
	}
	if err != nil {
		return err
	}
	f.slots = mapped[start:]
	return nil
}

// Bookmark returns what was saved last, or the zero Bookmark.
func (f *File) Bookmark() message.Bookmark { return f.bookmark }

// Save records b with no system call. It survives the death of the process. If the
// file cannot be written it keeps an earlier bookmark, and Sync and Close try again.
func (f *File) Save(b message.Bookmark) {
	if b != f.bookmark || f.unsaved != nil {
		f.bookmark = b
		f.unsaved = mapfile.Write(f.write)
	}
}

// write takes its turn only once the slot is whole, so a failure never costs the other.
func (f *File) write() {
	turn := f.turn + 1
	slot := f.slots[turn%2*slotBytes:]
	binary.LittleEndian.PutUint64(slot, turn)
	binary.LittleEndian.PutUint64(slot[8:], uint64(f.bookmark.Epoch))
	binary.LittleEndian.PutUint64(slot[16:], uint64(f.bookmark.Position))
	mapfile.Store(slot[sumAt:], xxh3.Hash(slot[:sumAt]))
	f.turn = turn
}

// Sync makes what has been saved survive the loss of power too.
func (f *File) Sync() error {
	f.Save(f.bookmark)
	return f.fileError(errors.Join(f.unsaved, f.file.Sync()))
}

// Close syncs and unlocks the file, which must not be used again.
func (f *File) Close() error {
	f.Save(f.bookmark)
	return f.fileError(errors.Join(f.unsaved, f.file.Close()))
}

func (f *File) fileError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("bookmark file %q: %w", f.file.Path(), err)
}
