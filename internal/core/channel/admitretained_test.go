package channel

import (
	"testing"

	"github.com/callsign-mq/callsign/internal/base/message"
)

// A reserveOnly is the account of a full disk that still has its reserve.
type reserveOnly struct{}

func (reserveOnly) StateRoom(*Channel) (int64, string) { return 1 << 20, "" }
func (reserveOnly) MoveRoom(*Channel) int64            { return 1 << 20 }
func (reserveOnly) SpaceUsers(string) string           { return "" }

func TestAFullDiskLetsARetainedMessageBeCleared(t *testing.T) {
	r := durableRig(t)
	r.postRetained("a=1", "b=2")
	r.SetAccount(reserveOnly{})
	r.SetRoom(0, "the disk is full")
	for _, refused := range []string{"a=3", "never="} {
		_, err := r.admit(r.passing("c").session, Publish{messages: onTopics(message.Envelope{Traits: message.Retain}, refused)}, 1)
		equal(t, refused+" is refused", err != nil, true)
	}
	r.postRetained("a=")
	equal(t, "retained", r.TopicStats().Retained, 1)
}
