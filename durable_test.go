package callsign_test

import (
	"fmt"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/crypto/bcrypt"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// durables counts those of the channel "channel".
func (r *rig) durables() int {
	total := gjson.GetBytes(r.get("/channels/channel/durables"), "total")
	wantEqual(r.t, "the reply has a total", total.Exists(), true)
	return int(total.Int())
}

func TestADurableUnderAnAssignedNameMustBeAskedFor(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	for _, c := range []*callsign.Client{connect(t, r.url), connect(t, r.url, callsign.Name(""))} {
		_, err := c.Subscribe(patient(t), callsign.Durable("x"))
		wantError(t, err, callsign.ErrNameRequired)
	}
	wantEqual(t, "durables", r.durables(), 0)

	c := connect(t, r.url)
	testkit.Value(c.Subscribe(patient(t), callsign.Durable("x"), callsign.Temporary()))
	testkit.Value(c.Subscribe(patient(t), callsign.Durable("jobs"), callsign.Type(callsign.Shared)))
	wantEqual(t, "durables", r.durables(), 2)
}

func TestAStandardDurableBesideASharedOneIsLogged(t *testing.T) {
	t.Parallel()
	r := startRig(t, "")
	joinJobs(t, r.url)
	log, logged := captureLog()
	subscribe(t, connect(t, r.url, callsign.Name("worker"), log), callsign.Durable("jobs"))
	wantText(t, receive(t, logged), "beside the shared durable")
}

func TestAUserWhoMayNotDeleteADurableOnlyLeaves(t *testing.T) {
	t.Parallel()
	hash := testkit.Value(bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost))
	r := startRig(t, fmt.Sprintf("users: {mia: {password_hash: %q}, tom: {password_hash: %[1]q}}", hash))
	mia, tom := connect(t, r.url, callsign.User("mia", "secret")), connect(t, r.url, callsign.User("tom", "secret"))
	jobs := []callsign.SubscribeOption{callsign.Durable("jobs"), callsign.Type(callsign.Shared)}
	must(t, subscribe(t, mia, jobs...).Close(patient(t)))
	publish(t, mia, 1, 2)

	wantError(t, tom.Unsubscribe(patient(t), "jobs", callsign.Shared), callsign.ErrForbidden)
	wantError(t, subscribe(t, tom, jobs...).Unsubscribe(patient(t)), callsign.ErrForbidden)
	sub := subscribe(t, mia, jobs...)
	expect(t, sub, 1, 2)
	must(t, sub.Unsubscribe(patient(t)))
}
