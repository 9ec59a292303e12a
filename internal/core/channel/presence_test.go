package channel

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/message"
)

func withPresence(p Persistence) Settings {
	settings := DefaultSettings(p)
	settings.Presence = true
	return settings
}

// announcements returns a check of what the channel has said since the last one.
func (r *rig) announcements() (expect func(want ...string)) {
	read := len(r.log)
	return func(want ...string) {
		r.t.Helper()
		var got []string
		for _, batch := range r.log[read:] {
			for _, e := range batch.Messages.All() {
				var p presence
				r.must(json.Unmarshal(e.Body, &p))
				if p.Topic != "" {
					got = append(got, fmt.Sprintf("%s %q %v, %s%s", strings.TrimPrefix(p.Topic, "$presence/"), p.User, p.Online, p.Cause,
						map[bool]string{true: ", a delete"}[e.Traits()&message.Delete != 0]))
				}
			}
		}
		read = len(r.log)
		equal(r.t, "presence", strings.Join(got, "; "), strings.Join(want, "; "))
	}
}

func TestEachLogonAndDisconnectIsAnnouncedInOrder(t *testing.T) {
	r := newRig(t, withPresence(Persistent))
	expect := r.announcements()
	r.connect(Logon{Identity: alice, Name: "a/+#%"}).do(PublishSeq(1, block("{}")))
	second := r.connect(Logon{Identity: alice, Name: "a/+#%"})
	r.dial(Logon{Identity: bob, Name: "a/+#%"})
	r.publish("{}")
	second.drop()
	const level = `a%2F%2B%23%25 "alice" `
	expect(level+"true, logged on", level+"false, name taken over", level+"true, logged on", level+"false, connection lost")

	passing := r.named("")
	passing.drop()
	expect(passing.logon.Name+` "" true, logged on`, passing.logon.Name+` "" false, connection lost, a delete`)
}

func TestNobodyStaysOnlineAfterACrash(t *testing.T) {
	r := newRig(t, withPresence(Persistent))
	r.connect(Logon{Identity: alice, Name: "saved"})
	left := r.named("left")
	r.checkpoint()
	left.drop()
	r.connect(Logon{Identity: bob, Name: "logged"})
	r.connect(Logon{Name: "request", Protocol: http})
	expect := r.announcements()
	r.crash()
	expect(`logged "bob" false, server restarted`, `saved "alice" false, server restarted`)
	r.crash()
	expect()
}

func TestPresenceFollowsItsSettingAndLeavesAFullChannelAlone(t *testing.T) {
	r := newRig(t, defaults())
	expect := r.announcements()
	early := r.named("early")
	r.configure(func(s *Settings) { s.Presence = true })
	r.configure(func(*Settings) {})
	expect(`early "" true, presence turned on`)

	r.configure(func(s *Settings) {
		s.Durables = map[string]Static{"one": {Type: api.Standard, Policy: Policy{MaxMessages: 1}}}
	})
	r.publish("{}")
	r.named("unheard").drop()
	early.drop()
	expect(`early "" false, connection lost`)

	r.configure(func(s *Settings) { s.Durables = nil })
	r.named("last")
	r.configure(func(s *Settings) { s.Presence = false })
	expect(`last "" true, logged on`, `last "" false, presence turned off`)
}

func TestASharedNameIsOnlineUntilItsLastHolderLeaves(t *testing.T) {
	r := newRig(t, withPresence(None))
	expect := r.announcements()
	sharing := Logon{Name: "n", Protocol: Protocol{Name: "eftl", SharesNames: true}}
	first, second := r.connect(sharing), r.connect(sharing)
	first.drop()
	second.drop()
	expect(`n "" true, logged on`, `n "" true, logged on`, `n "" true, connection lost`, `n "" false, connection lost`)
}

func TestPresenceCannotBeForgedBehindTheEMSPrefix(t *testing.T) {
	r := newRig(t, withPresence(EMS))
	r.named("p").do(PublishOp(1, block(`{"_dest":"TOPIC:$presence/x"}`, `{"_dest":"TOPIC:a"}`))).expect("refused 1: forbidden", "stored 2+1")
}
