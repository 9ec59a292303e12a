package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/callsign-mq/callsign/internal/testing/testcert"
	"github.com/callsign-mq/callsign/internal/testing/testissuer"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func withEnv(c testproc.Command, env ...string) testproc.Command {
	c.Env = append(c.Env, env...)
	return c
}

func savedFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestALocalTimeIsReadInItsZoneOrRefused(t *testing.T) {
	s := startWithDesk(t)
	s.Client("pub", `{"n":1}`).Output(t)
	inTokyo := time.Now().Add(-time.Hour).In(time.FixedZone("JST", 9*3600))
	from := func(point string) testproc.Command {
		return s.Client("sub", "--from", point, "--count", "1", "--idle", "1d")
	}
	for _, point := range []string{inTokyo.Format(time.DateTime), inTokyo.Format(time.UnixDate), "1d12h"} {
		sameLines(t, withEnv(from(point), "TZ=Asia/Tokyo").Output(t), lines(1, 1))
	}
	unknown := withEnv(from(inTokyo.Format(time.DateTime)), "TZ=JST-9").Run(t)
	if unknown.Code != 2 || !strings.Contains(unknown.Stderr, `TZ="JST-9"`) {
		t.Errorf("with a zone that Go does not know: %+v", unknown)
	}
	if ahead := s.Client("sub", "--from", "2999-01-01", "--count", "0").Run(t); !strings.Contains(ahead.Stderr, "lies ahead") {
		t.Errorf("with a time to come: %+v", ahead)
	}
}

func TestTheProgramCarriesItsOwnZones(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../cmd/callsign").Output()
	if err != nil || !strings.Contains(string(out), "time/tzdata\n") {
		t.Errorf("on a system without zone files, no TZ would be known (%v)", err)
	}
}

func TestAPasswordsLineEndIsNoPartOfIt(t *testing.T) {
	s := testproc.StartServer(t, "users: {mia: {password_hash: '"+hashOf(t, "open sesame")+"'}}\n")
	for _, password := range []string{"open sesame\n \n", "\uFEFFopen sesame\r"} {
		as("mia", password, s.Client("pub", `{}`)).Output(t)
	}
	wantFailure(t, as("mia", "open sesame ", s.Client("pub", `{}`)).Run(t), "password")
}

func TestATokenComesFromAFile(t *testing.T) {
	issuer := testissuer.Start(t)
	s := testproc.StartServer(t, issuer.YAML())
	token := issuer.Token("mia", "admin")
	for _, text := range []string{token, "\uFEFF" + token + " \r\n", utf16(t, unicode.LittleEndian, unicode.UseBOM, token+"\r\n")} {
		s.Client("pub", "--token-file", savedFile(t, text), `{}`).Output(t)
	}
	s.Client("status", "--token-file", savedFile(t, token)).Output(t)
	wantFailure(t, s.Client("pub", "--token-file", savedFile(t, `{"access_token":"`+token+`"}`), `{}`).Run(t), "a token alone")
	if result := s.Client("pub", "--token-file", token, `{}`).Run(t); result.Code != 2 || strings.Contains(result.Stderr, token) {
		t.Errorf("with the token in place of its file: %+v", result)
	}
}

func TestASubscriberReadsItsTokenFileAgain(t *testing.T) {
	t.Parallel()
	issuer := testissuer.Start(t)
	s := testproc.StartServer(t, issuer.YAML())
	end := time.Now().Add(3 * time.Second).Truncate(time.Second)
	path := savedFile(t, issuer.Sign(testissuer.Claims{"sub": "mia", "exp": end.Unix()}))
	publish := withEnv(s.Client("pub", `{"n":1}`), "CALLSIGN_TOKEN="+issuer.Token("feed")+"\n")
	publish.Output(t)
	sub := s.Client("sub", "--token-file", path, "--from", "start", "--count", "2").Start(t)
	sub.AwaitStdout(`{"n":1}`)
	if err := os.Rename(savedFile(t, issuer.Token("mia")), path); err != nil {
		t.Fatal(err)
	}
	time.Sleep(time.Until(end.Add(time.Second / 2)))
	publish.Output(t)
	sameLines(t, sub.Output(), lines(1, 1)+lines(1, 1))
}

func TestCertificatesAreReadAsWindowsSavesThem(t *testing.T) {
	resaved := func(path string) string {
		return savedFile(t, "\uFEFF"+strings.ReplaceAll(string(testkit.Value(os.ReadFile(path))), "\n", "\r\n"))
	}
	served := testcert.New(t)
	marked := testcert.Pair{Cert: resaved(served.Cert), Key: resaved(served.Key)}
	authority := testcert.NewAuthority(t)
	device := authority.Issue("pump-7")
	s := testproc.NewServer(t, authority.YAML(marked))
	s.Launch()
	s.Client("pub", "--url", "wss://"+s.Addr+"/channel", "--wait", "1m", "--ca", marked.Cert, "--cert", resaved(device.Cert), "--cert-key", resaved(device.Key), `{}`).Output(t)
}
