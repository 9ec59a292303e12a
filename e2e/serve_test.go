package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func TestTwoServersCannotShareADataFolder(t *testing.T) {
	s := startWithDesk(t)
	second := testproc.NewServer(t, "")
	second.Data = s.Data
	second.Launch()
	wantFailure(t, second.Wait(), s.Data, "is using it")
	wantBacklog(t, s, "")

	s.Kill() // which leaves no stale lock
	second.Start()
	wantBacklog(t, second, "")
}

func TestABadConfigurationStopsTheServerBeforeItWritesAnything(t *testing.T) {
	s := testproc.NewServer(t, "channels:\n  channel:\n    persistent: none\n")
	s.Launch()
	wantFailure(t, s.Wait(), "line 3", `"persistent"`)
	check := testproc.Command{Args: []string{"serve", "--check", "--config", s.ConfigFile, "--data", s.Data}}
	wantFailure(t, check.Run(t), "line 3")
	s.Configure("channels:\n  channel:\n    persistence: none\n")
	check.Output(t)
	if _, err := os.Stat(s.Data); !os.IsNotExist(err) {
		t.Errorf("the data folder was made: %v", err)
	}
}

func TestClientsVerifyTheServersCertificate(t *testing.T) {
	s := testproc.StartTLSServer(t, "")
	desk(s, "--count", "0").Output(t)
	wantFailure(t, s.Client("pub", "--ca", "", `{"untrusting":true}`).Run(t), "certificate", "--ca")
	plain := strings.Replace(s.URL("channel"), "wss:", "ws:", 1)
	wantFailure(t, s.Client("pub", "--url", plain, "--wait", "0s", `{"plain":true}`).Run(t), "wss://")
	fed(s.Client("pub"), lines(1, 100_000)).Output(t)
	wantBacklog(t, s, lines(1, 100_000))
}

func TestPasswdTakesOneLineAndNeverRepeatsAPassword(t *testing.T) {
	hash := fed(testproc.Command{Args: []string{"passwd", "--cost", "4"}}, "\uFEFF two words \r\n").Output(t)
	s := testproc.StartServer(t, "users:\n  mia:\n    password_hash: "+hash)
	as("mia", " two words ", s.Client("pub", `{}`)).Output(t)

	for _, command := range []testproc.Command{
		{Args: []string{"passwd", "hunter2"}},
		fed(testproc.Command{Args: []string{"passwd"}}, "hunter2\nhunter2\n"),
		fed(testproc.Command{Args: []string{"passwd"}}, strings.Repeat("hunter2", 11)),
		fed(testproc.Command{Args: []string{"passwd"}}, "\n"),
	} {
		if result := command.Run(t); result.Code == 0 || result.Stdout != "" || strings.Contains(result.Stderr, "hunter2") {
			t.Errorf("got %+v", result)
		}
	}
}

func TestAStoredChannelThatIsNotConfiguredDrawsAWarning(t *testing.T) {
	s := testproc.StartServer(t, "channels: {orders: {}}")
	s.Stop()
	s.Configure("channels: {ordres: {}}")
	s.Start()
	s.AwaitStderr(`its files are kept until it is" channel=orders`)
}
