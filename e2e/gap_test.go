package e2e

import (
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func TestSubWithACountOfZeroLeavesTheGapForTheRealSubscriber(t *testing.T) {
	s := testproc.StartServer(t, "channels: {channel: {templates: {default: {max_messages: 1, when_full: drop_oldest}}}}")
	desk(s, "--count", "0").Output(t)
	fed(s.Client("pub"), lines(1, 3)).Output(t)
	desk(s, "--count", "0").Output(t)
	got := desk(s, "--count", "1").Run(t)
	if got.Stdout != lines(3, 3) || !strings.Contains(got.Stderr, "dropped 2 messages") {
		t.Errorf("got %+v", got)
	}
}

func TestSubWarnsOfAStandardDurableBesideASharedOne(t *testing.T) {
	s := testproc.StartServer(t, "")
	s.Client("sub", "--durable", "jobs", "--type", "shared", "--count", "0").Output(t)
	got := s.Client("sub", "--name", "worker", "--durable", "jobs", "--count", "0").Run(t)
	if !strings.Contains(got.Stderr, `callsign sub: warning: "worker.jobs" is a new standard durable`) {
		t.Errorf("got %+v", got)
	}
}
