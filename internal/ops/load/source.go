package load

import (
	"cmp"
	"encoding/base64"
	"math/rand/v2"
	"time"
)

// A message starts with its number, and then its key if it has one. Both have a
// leading 1 and a fixed width, so that neither end has to parse JSON.
const (
	seqField = `{"seq":1000000000`
	keyField = `,"key":"k0000000"`
	seqStart = len(`{"seq":1`)
	keyStart = len(seqField + `,"key":"k`)
	keyEnd   = len(seqField+keyField) - 1
)

// Key returns the value of the field "key" in message i, of a Job with more Keys than i.
func Key(i int) string {
	key := []byte("k0000000")
	putDigits(key[1:], i)
	return string(key)
}

func putDigits(digits []byte, v int) {
	for i := len(digits) - 1; i >= 0; i, v = i-1, v/10 {
		digits[i] = byte('0' + v%10)
	}
}

// template returns the job's first message. Its padding looks random because some
// systems compress, and is the same each time, so that a Tally can check it.
func (j Job) template() []byte {
	body := []byte(seqField)
	if j.Keys > 0 {
		body = append(body, keyField...)
	}
	if j.Fields != "" {
		body = append(append(body, ','), j.Fields...)
	}
	body = append(body, `,"pad":"`...)
	size := max(j.Size-len(`"}`), len(body))
	raw := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(raw) // never fails
	return append(base64.StdEncoding.AppendEncode(body, raw)[:size], `"}`...)
}

// A Source makes a job's numbered messages until its count or its time runs out.
// It belongs to one goroutine.
type Source struct {
	job   Job
	body  []byte
	sent  int
	began time.Time
	due   []time.Duration // under a Rate: from when each message's latency counts
}

// NewSource starts the job's clock.
func NewSource(j Job) *Source {
	s := &Source{job: j, body: j.template()}
	if j.Rate > 0 {
		s.due = make([]time.Duration, 0, j.Count)
	}
	s.began = time.Now()
	return s
}

// Sent returns the number of calls to Next.
func (s *Source) Sent() int { return s.sent }

// Take returns how many messages to publish next, at most n; zero is the end.
// Under a Rate it waits until one is due.
func (s *Source) Take(n int) int {
	n = min(n, s.job.Count-s.sent)
	if s.job.Rate > 0 && n > 0 {
		return min(n, s.pace())
	}
	if time.Since(s.began) > cmp.Or(s.job.Limit, 1<<62) && s.sent > 0 {
		return 0
	}
	return n
}

// pace returns the number of messages that are due. The schedule never slips: a
// message that is late because the system held us up counts from when it was due.
// Only our own oversleeping, about a millisecond, is not charged to the system.
func (s *Source) pace() int {
	at := func(i int) time.Duration { return time.Duration(i) * time.Second / time.Duration(s.job.Rate) }
	var woke time.Duration
	if early := at(s.sent) - time.Since(s.began); early > 0 {
		time.Sleep(early)
		woke = time.Since(s.began)
	}
	for now := time.Since(s.began); len(s.due) < s.job.Count && at(len(s.due)) <= now; {
		s.due = append(s.due, max(at(len(s.due)), woke))
	}
	return len(s.due) - s.sent
}

// Next returns the next message, which is valid until the following call.
func (s *Source) Next() []byte {
	if s.sent > 0 {
		i := len(seqField) - 1
		for ; s.body[i] == '9'; i-- {
			s.body[i] = '0'
		}
		s.body[i]++
	}
	if s.job.Keys > 0 {
		putDigits(s.body[keyStart:keyEnd], s.sent%s.job.Keys)
	}
	s.sent++
	return s.body
}
