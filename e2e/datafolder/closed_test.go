package datafolder

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/disktest"
	"github.com/callsign-mq/callsign/server"
)

func TestADamagedChannelStaysClosedAndTheOthersAreServed(t *testing.T) {
	const config = "channels: {sound: {}, hurt: {}}\n"
	data := t.TempDir()
	srv := start(t, config, data)
	for _, name := range []string{"sound", "hurt"} {
		desk(t, srv.URL(name), 0).want(t, 0)
		publish(t, connect(t, srv.URL(name), "feeder"), numbered(1, 9)...)
	}
	must(t, srv.Close())
	whole := readFolder(t, data)
	segment, table := whole.Paths("hurt/log/0")[0], ""
	for _, path := range whole.Paths("hurt/state/") {
		if strings.HasSuffix(path, ".sst") {
			table = path
		}
	}
	manifest, stamp := whole.Paths("hurt/log/manifest")[0], whole.Paths("hurt/state/checkpoint")[0]
	for name, c := range map[string]struct {
		files disktest.Files
		named string
	}{
		"a message":        {whole.Flipped(segment, strings.Index(whole[segment], `{"n":5}`), 1), segment},
		"no segment":       {whole.Without(segment), segment},
		"no manifest":      {whole.Without(manifest), manifest},
		"no log":           {whole.Without("hurt/log/"), manifest},
		"the checkpoint":   {whole.Flipped(stamp, 12, 1), stamp},
		"a state's table":  {whole.Flipped(table, 20, 1), table},
		"no state's table": {whole.Without(table), table},
	} {
		t.Run(name, func(t *testing.T) {
			data, log := writeFolder(t, t.TempDir(), c.files), new(logBook)
			srv := server.StartTestWith(t, options(config, data, log))
			desk(t, srv.URL("sound"), 9).want(t, 0, `{"n":9}`)
			told := []string{"damaged", filepath.Base(c.named), "callsign salvage"}
			_, err := callsign.Connect(t.Context(), srv.URL("hurt"))
			result{stdout: fmt.Sprint(err)}.want(t, 0, told...)
			result{stdout: run(t, "", "status", "--url", srv.URL("sound")).stdout}.want(t, 0, told...)
			result{stdout: log.String()}.want(t, 0, told...)
			base := "http" + strings.TrimSuffix(strings.TrimPrefix(srv.URL("hurt"), "ws"), "hurt")
			get(t, base+"readyz").want(t, http.StatusServiceUnavailable, "damaged", "callsign salvage")
			run(t, "", "backup", "-", "--url", srv.URL("sound")).want(t, 1, told...)
			must(t, srv.Close())
			if before, after := c.files.Without("sound/"), readFolder(t, data).Without("sound/"); !maps.Equal(before, after) {
				t.Errorf("the files have changed from %q to %q", before.Paths("hurt/"), after.Paths("hurt/"))
			}
		})
	}

	all := writeFolder(t, t.TempDir(), whole.Without("log/manifest"))
	if srv, err := server.Start(options(config, all, new(logBook))); err == nil {
		t.Errorf("a server with no sound channel started, and closed with %v", srv.Close())
	}
}

func get(t *testing.T, url string) result {
	response, err := http.Get(url)
	must(t, err)
	body, err := io.ReadAll(response.Body)
	must(t, errors.Join(err, response.Body.Close()))
	return result{status: response.StatusCode, stdout: string(body)}
}
