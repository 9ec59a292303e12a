package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const blotterForm = `channel: channel
name: blotter
publishes: true
subscriptions:
  - {durable: fills, match: {_dest: fills}}
  - {durable: "\e[2Jprices", type: last-value, key: sym}
`

func (o operator) saves(name, text string) string {
	path := filepath.Join(o.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		o.Fatal(err)
	}
	return path
}

func TestCheckAgainstAConfiguration(t *testing.T) {
	o := operator{T: t, stdin: strings.NewReader("channel: channel\nnme: x")}
	form := o.saves("form.yaml", blotterForm)
	config := o.saves("callsign.yaml", "channels: {channel: {templates: {}, durables: {audit: {match: {_dest: fills}}}, map: {fills: audit}}}")
	const want = `ok       log on to channel as blotter
ok       publish
ok       subscribe to fills matching {"_dest":"fills"} (line 5)
         static phase: standard durable audit, through the channel's map
REFUSED  subscribe to "\x1b[2Jprices" type last-value key sym (line 6)
         no template: the channel has no template for last-value durables; add templates.last-value, or map "\x1b[2Jprices" to a static durable
         This in the server's configuration would mend it:
           channels:
             channel:
               templates:
                 last-value: {}
`
	if got := o.sees(1, "1 of the form's calls would be refused", "check", "--config", config, form); got != want {
		t.Errorf("got:\n%s", got)
	}
	if files, _ := os.ReadDir(filepath.Dir(config)); len(files) != 1 {
		t.Errorf("beside the configuration there are now %v", files)
	}
	o.sees(1, `"phase": "static"`, "check", "--json", "--config", config, form)
	o.sees(1, `standard input, line 2: unknown key "nme"`, "check", "--config", config, "-")
	o.sees(2, "not both", "check", "--config", config, "--url", "ws://127.0.0.1:1", form)
}

func TestCheckAgainstTheServerSeesItsDurablesAndMakesNone(t *testing.T) {
	o := newOperator(t)
	form := o.saves("form.yaml", blotterForm)
	o.sees(0, "dynamic phase: standard durable blotter.fills, to be created from the default template", "check", form)
	o.sees(0, `^\[\]$`, "durables", "--json")
	o.sees(0, `^\[\]$`, "clients", "--json")

	o.makeBacklog("blotter", "fills", "--match", `{"_dest":"orders"}`)
	o.sees(1, `has the matcher {"_dest":"orders"}`, "check", form)
	o.sees(0, "blotter.fills, which exists", "check", o.saves("form.yaml", strings.Replace(blotterForm, "_dest: fills", "_dest: orders", 1)))
	o.sees(1, `no channel "absent"`, "check", o.saves("form.yaml", "channel: absent"))
}
