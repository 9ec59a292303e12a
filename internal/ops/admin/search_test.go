package admin_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/admin"
)

func TestASearchFindsOfflineNamesAndPutsAnExactMatchFirst(t *testing.T) {
	s := start(t, withUsers(t))
	for name, user := range map[string]string{"a-desk": "mia", "b-desk": "andy", "Desk": "mia", "desk-2": "andy"} {
		c := s.connect(name, callsign.User(user, password))
		s.create(c, "d")
		s.check(c.Close(s.ctx))
	}
	for range 2 { // in memory, and then from the store
		equal(t, "by address", len(s.names(admin.Query{Search: "127.0.0.1"})), 4)
		equal(t, "by user", s.names(admin.Query{Search: "andy"}), []string{"b-desk", "desk-2"})
		equal(t, "by name", s.names(admin.Query{Search: " DESK ", Limit: 1}), []string{"Desk", "a-desk", "b-desk", "desk-2"})
		equal(t, "durables", s.durables(admin.Query{Search: "desk.d ", Limit: 1}), []string{"Desk.d", "a-desk.d", "b-desk.d"})
		s.restart()
	}
	s.create(s.connect("sk", callsign.User("mia", password)), "d")
	equal(t, "the last by name", s.names(admin.Query{Search: "sk", Limit: 2})[0], "sk")
	first := must(s.Durables(s.ctx, admin.Query{Search: "sk.d", Limit: 3}))(t)
	second := must(s.Durables(s.ctx, admin.Query{Search: "sk.d", After: first.Next}))(t)
	equal(t, "the first durable", first.Items[0].Name, "sk.d")
	equal(t, "before the second page", *second.Before, 3)
}

func TestRefusalsAreCountedByWhoAndWhy(t *testing.T) {
	s := start(t, withUsers(t)+"channels: {channel: {publish: [admin]}}")
	c := s.connect("desk", callsign.User("mia", password))
	for range 3 {
		if c.Publish(s.ctx, []byte(`{}`)) == nil {
			t.Fatal("mia could publish")
		}
	}
	if _, err := callsign.Connect(s.ctx, s.server.URL("channel"), callsign.Name("pump"), callsign.User("andy", "wrong")); err == nil {
		t.Fatal("a wrong password was accepted")
	}
	status, _ := s.raw("a password in the wrong place", "POST", "/channel/v1/publish", "{}")
	equal(t, "the status", status, http.StatusUnauthorized)
	describe := func(r admin.Refusal) string {
		return fmt.Sprintf("%d %s/%s %s %s", r.Count, r.Name, r.User, r.Protocol, r.Cause)
	}
	equal(t, "refusals", all(s, s.Refusals, admin.Query{Limit: 1}, describe),
		[]string{"1 / http authentication failed", "1 pump/andy native authentication failed", "3 desk/mia native forbidden"})
	equal(t, "recent ones", must(s.Summary(s.ctx))(t).Refusals, 3)
}

func TestANameWithoutStateStaysWithTheUserItWasHandedTo(t *testing.T) {
	s := start(t, withUsers(t))
	s.connect("desk", callsign.User("mia", password))
	s.check(s.GiveName(s.ctx, "desk", "andy"))
	for range 2 {
		_, err := callsign.Connect(s.ctx, s.server.URL("channel"), callsign.Name("desk"), callsign.User("mia", password))
		refused(t, err, callsign.ErrNameOwned)
		s.restart()
	}
	s.connect("desk", callsign.User("andy", password))
}
