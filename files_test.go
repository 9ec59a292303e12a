package callsign_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/callsign-mq/callsign"
)

const roleVariable = "CALLSIGN_TEST_ROLE"

var quietLog = log.New(io.Discard, "", 0)

// TestMain lets the test binary play a program that is killed, and fails the run if
// any client has left a goroutine behind.
func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "publisher":
		log.Fatal(playPublisher(os.Args[1], os.Args[2]))
	case "replayer":
		log.Fatal(playReplayer(os.Args[1], os.Args[2]))
	case "stage":
		log.Fatal(playStage(os.Args[1]))
	}
	goleak.VerifyTestMain(m)
}

// playPublisher prints the number of each message once it has handed it over.
func playPublisher(url, file string) error {
	ctx := context.Background()
	c, err := callsign.Connect(ctx, url, callsign.Name("desk"), callsign.OutboxFile(file), callsign.OutboxBytes(1<<20))
	if err == nil {
		err = c.Flush(ctx) // so that there is room while the test loses messages
	}
	for err == nil {
		n := int(c.NextSeq())
		err = c.PublishAsync(ctx, padded(n))
		if err == nil {
			fmt.Println(n)
		}
	}
	return err
}

// padded is large enough that the outbox file's ring goes round several times.
func padded(n int) []byte { return fmt.Appendf(nil, `{"n":%d,"pad":"%0*d"}`, n, n%700, 0) }

// playReplayer prints each message as its way of processing it.
func playReplayer(url, file string) error {
	ctx := context.Background()
	c, err := callsign.Connect(ctx, url, callsign.Name("desk"))
	if err != nil {
		return err
	}
	sub, err := c.Subscribe(ctx, callsign.BookmarkFile(file))
	if err != nil {
		return err
	}
	for m, err := range sub.Messages(ctx) {
		if err != nil {
			return err
		}
		fmt.Println(strings.Trim(string(m.Body), `{"n:}`))
	}
	return nil
}

// runAndKill runs a role until it has printed some numbers, calls before, kills it as
// kill -9 does, and returns all that it printed.
func runAndKill(t *testing.T, role, url, file string, lines int, before func(printed int)) (numbers []int) {
	t.Helper()
	program := exec.CommandContext(patient(t), os.Args[0], url, file)
	program.Env, program.Stderr = append(os.Environ(), roleVariable+"="+role), os.Stderr
	output, err := program.StdoutPipe()
	must(t, err)
	must(t, program.Start())
	for scanner := bufio.NewScanner(output); scanner.Scan(); {
		n, err := strconv.Atoi(scanner.Text())
		must(t, err)
		numbers = append(numbers, n)
		before(len(numbers))
		if len(numbers) == lines {
			must(t, program.Process.Kill())
		}
	}
	if err := program.Wait(); len(numbers) < lines {
		t.Fatalf("the %s ended after %d lines: %v", role, len(numbers), err)
	}
	return numbers
}

func TestAKilledPublisherStoresEachMessageThatItHandedOver(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	p := startProxy(t, r)
	file := filepath.Join(t.TempDir(), "outbox")
	last := 0
	for run := range 12 {
		printed := runAndKill(t, "publisher", p.url, file, 400+97*run, func(printed int) {
			if printed == 1 && run == 0 {
				_, err := callsign.Connect(patient(t), r.url, callsign.Name("desk"), callsign.OutboxFile(file))
				wantError(t, err, callsign.ErrFileLocked)
			}
			if printed == 300 {
				p.loseUp.Store(run%3 == 1)
				p.loseDown.Store(run%3 == 2)
			}
		})
		p.cut()
		// A number that was lost would be given out again. One may have been taken and not printed.
		if printed[0] != last+1 && printed[0] != last+2 {
			t.Fatalf("run %d started at %d, after %d had been handed over", run, printed[0], last)
		}
		last = printed[len(printed)-1]
	}
	c := connect(t, r.url, callsign.Name("desk"), callsign.OutboxFile(file))
	must(t, c.Flush(patient(t)))
	wantNumbers(t, stored(t, r.url), span(1, max(last, int(c.Stats().LastSeq))))
}

func TestAKilledReplayerSkipsNothing(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	writer := connect(t, r.url)
	file := filepath.Join(t.TempDir(), "bookmark")
	last := 0
	for run := range 12 {
		publish(t, writer, int(writer.NextSeq()), last+20_000)
		printed := runAndKill(t, "replayer", r.url, file, 1+211*run, func(int) {})
		// Only the message that was being processed may come again.
		if printed[0] != last && printed[0] != last+1 {
			t.Fatalf("run %d started at %d, after %d had been processed", run, printed[0], last)
		}
		last = printed[len(printed)-1]
		wantNumbers(t, printed, span(printed[0], last))
	}
}

// strand leaves messages in an outbox file that never reached the server.
func strand(t *testing.T, r *rig, bodies ...[]byte) (options []callsign.Option) {
	options = []callsign.Option{callsign.Name("desk"), callsign.OutboxFile(filepath.Join(t.TempDir(), "outbox"))}
	p := startProxy(t, r)
	c := connect(t, p.url, options...)
	p.block()
	for _, body := range bodies {
		must(t, c.PublishAsync(patient(t), body))
	}
	wantError(t, c.Close(brief(t)), callsign.ErrUnknownOutcome)
	return options
}

func TestMessagesWhoseNumbersAnotherProcessUsedAreReported(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	options := strand(t, r, numbered(1), numbered(2), numbered(3))
	publish(t, connect(t, r.url, callsign.Name("desk")), 101, 102)

	for range 2 {
		_, err := callsign.Connect(patient(t), r.url, options...)
		wantNumbers(t, seqsOf(wantType[*callsign.InDoubtError](t, err).Messages), []int{1, 2})
	}
	c := connect(t, r.url, append(options, callsign.WhenInDoubt(func(m callsign.Outgoing) bool { return m.Seq == 2 }))...)
	publish(t, c, 4, 4)
	wantNumbers(t, stored(t, r.url), []int{101, 102, 2, 3, 4})
}

func TestARefusalOfAnEarlierRunsMessageIsReported(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	options := strand(t, r, numbered(1), []byte("oops"), numbered(3))
	refused := wantType[*callsign.RefusedError](t, connect(t, r.url, options...).Close(patient(t)))
	wantNumbers(t, seqsOf(refused.Unstored), []int{2, 3})
	publish(t, connect(t, r.url, options...), 4, 4)
	wantNumbers(t, stored(t, r.url), []int{1, 4})
}

func TestAFileBelongsToOneNameAndOneUse(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	outbox, bookmark := filepath.Join(t.TempDir(), "outbox"), filepath.Join(t.TempDir(), "bookmark")
	mia := connect(t, r.url, callsign.Name("mia"), callsign.OutboxFile(outbox))
	subscribe(t, mia, callsign.BookmarkFile(bookmark))
	_, err := mia.Subscribe(patient(t), callsign.BookmarkFile(bookmark))
	wantError(t, err, callsign.ErrFileLocked)
	must(t, mia.Close(patient(t)))
	before, err := os.ReadFile(outbox)
	must(t, err)

	_, err = callsign.Connect(patient(t), r.url, callsign.Name("tom"), callsign.OutboxFile(outbox))
	wantError(t, err, callsign.ErrForeignFile)
	_, err = connect(t, r.url, callsign.Name("tom")).Subscribe(patient(t), callsign.BookmarkFile(bookmark))
	wantError(t, err, callsign.ErrForeignFile)
	_, err = connect(t, r.url, callsign.Name("mia")).Subscribe(patient(t), callsign.BookmarkFile(outbox))
	wantError(t, err, callsign.ErrForeignFile)
	if after, err := os.ReadFile(outbox); err != nil || !slices.Equal(before, after) {
		t.Fatalf("the file was changed (%v)", err)
	}
}

func TestAnOutboxFileIsNeverSentToAnotherChannel(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	options := strand(t, r, numbered(1))
	_, err := callsign.Connect(patient(t), r.URL("map"), options...)
	wantError(t, err, callsign.ErrForeignFile)
	must(t, connect(t, r.url, options...).Flush(patient(t)))
	wantNumbers(t, stored(t, r.url), []int{1})
}

func TestABookmarkFileStopsAtTheFirstUnacknowledgedMessage(t *testing.T) {
	t.Parallel()
	c := connect(t, startRig(t, "").url, callsign.Name("desk"))
	call := []callsign.SubscribeOption{callsign.BookmarkFile(filepath.Join(t.TempDir(), "b")), callsign.FromNow(), manual}
	publish(t, c, 1, 2)
	must(t, subscribe(t, c, call...).Close(patient(t)))
	publish(t, c, 3, 7)

	sub := subscribe(t, c, call...)
	for i, m := range take(t, sub, 4) {
		if i != 2 {
			m.Ack()
		}
	}
	must(t, sub.Close(patient(t)))
	expect(t, subscribe(t, c, call...), 5, 6, 7)
}
