package datadir

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/zeebo/xxh3"

	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/storage/disk"
)

// A backup is a tar archive of these files, in this order:
//
//	callsign-backup              a note with the data folder's format version
//	channels/<name>/state/<n>    the pieces of a checkpoint    \
//	channels/<name>/log/<file>   the log, sealed                > for each channel
//	channels/<name>/recovery     if a recovery was pending     /
//	end                          a note with the XXH3 of every name, size and content before it
//
// One that could not be finished has, in place of the rest, the file "failure" with the reason.
const (
	firstEntry      = "callsign-backup"
	lastEntry       = "end"
	failureEntry    = "failure"
	maxFailureBytes = 4 << 10

	streamBufferBytes = 256 << 10
)

var endNote = disk.Note{Magic: "CSGN-END", Version: 1}

// ErrBadBackup reports a stream that is not a whole, unchanged backup.
var ErrBadBackup = errors.New("not a complete Callsign backup")

// ErrAbandoned reports a backup whose writer has said why it could not finish.
var ErrAbandoned = errors.New("the backup could not be finished")

func badBackup(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBadBackup, fmt.Sprintf(format, args...))
}

func hashEntry(sum io.Writer, name string, size int64) { fmt.Fprintf(sum, "%q %d\n", name, size) }

type archiveWriter struct {
	buffer *bufio.Writer
	tar    *tar.Writer
	sum    *xxh3.Hasher
	time   time.Time
}

func startArchive(w io.Writer) (*archiveWriter, error) {
	buffer := bufio.NewWriterSize(w, streamBufferBytes)
	a := &archiveWriter{buffer, tar.NewWriter(buffer), xxh3.New(), time.Now()}
	return a, a.add(firstEntry, formatNote.Encode(noFields))
}

func (a *archiveWriter) create(name string, size int64) (io.Writer, error) {
	hashEntry(a.sum, name, size)
	err := a.tar.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: a.time})
	return io.MultiWriter(a.sum, a.tar), err
}

func (a *archiveWriter) add(name string, content []byte) error {
	w, err := a.create(name, int64(len(content)))
	if err == nil {
		_, err = w.Write(content)
	}
	return err
}

// abandon ends the archive with the reason, as far as it can, and returns that.
func (a *archiveWriter) abandon(reason error) error {
	for zeros := make([]byte, streamBufferBytes); ; { // for the rest of a file that has been begun
		if _, err := a.tar.Write(zeros); err != nil {
			break
		}
	}
	text := reason.Error()
	if a.add(failureEntry, []byte(text[:min(len(text), maxFailureBytes)])) == nil && a.tar.Close() == nil {
		_ = a.buffer.Flush() // the reader notices that there is no end
	}
	return reason
}

func (a *archiveWriter) finish() error {
	sum := a.sum.Sum64()
	if err := a.add(lastEntry, endNote.Encode(func(c *codec.Coder) { codec.Uint(c, &sum) })); err != nil {
		return err
	}
	if err := a.tar.Close(); err != nil {
		return err
	}
	return a.buffer.Flush()
}

// readArchive calls visit with each file between the first and the last. Only
// its result says whether what visit saw was sound.
func readArchive(r io.Reader, visit func(name string, size int64, content io.Reader) error) error {
	err := readEntries(tar.NewReader(bufio.NewReaderSize(r, streamBufferBytes)), visit)
	var damage *disk.DamageError
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return badBackup("it is cut short")
	case errors.Is(err, tar.ErrHeader), errors.Is(err, tar.ErrFieldTooLong):
		return badBackup("a tar header is damaged")
	case errors.As(err, &damage):
		return badBackup("%v", damage)
	}
	return err
}

func readEntries(archive *tar.Reader, visit func(name string, size int64, content io.Reader) error) error {
	header, err := archive.Next()
	if errors.Is(err, tar.ErrHeader) || err == nil && header.Name != firstEntry {
		return badBackup("it does not start like one (unpack it first if it is compressed)")
	}
	sum := xxh3.New()
	for ; err == nil && header.Name != lastEntry; header, err = archive.Next() {
		hashEntry(sum, header.Name, header.Size)
		content := io.TeeReader(archive, sum)
		if header.Name == firstEntry {
			err = readNote(formatNote, firstEntry, content, noFields)
		} else if header.Name == failureEntry {
			err = readFailure(content)
		} else if err = visit(header.Name, header.Size, content); err == nil {
			_, err = io.Copy(io.Discard, content)
		}
		if err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	var want uint64
	if err := readNote(endNote, lastEntry, archive, func(c *codec.Coder) { codec.Uint(c, &want) }); err != nil {
		return err
	}
	if want != sum.Sum64() {
		return badBackup("its checksum does not match")
	}
	_, err = archive.Next()
	if err == nil {
		return badBackup("it goes on after its end")
	} else if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func readFailure(r io.Reader) error {
	reason, _ := io.ReadAll(io.LimitReader(r, maxFailureBytes)) // a part is better than none
	printable := strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) {
			return c
		}
		return ' '
	}, string(reason))
	return fmt.Errorf("%w: %s", ErrAbandoned, printable)
}

func readNote(note disk.Note, name string, r io.Reader, fields func(*codec.Coder)) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	return note.Decode(name, data, fields)
}
