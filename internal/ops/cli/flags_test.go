package cli_test

import "testing"

func TestALeadingZeroDoesNotMakeANumberOctal(t *testing.T) {
	newOperator(t).sees(0, `"last_seq":1000}`, "pub", "--name", "loader", "--first-seq", "001000", "--json", `{}`)
}

func TestWhatIsLikelyNotMeantIsRefused(t *testing.T) {
	o := newOperator(t)
	o.sees(2, "--name is empty", "pub", "--name", "", `{}`)
	o.sees(2, "--match is empty", "sub", "--match", "", "--count", "0")
	o.sees(2, "only once", "pub", "--topic", "a", "--topic", "b", `{}`)
	o.sees(2, "standard input", "pub", "--raw", "-")
	o.sees(2, "NAME=VALUE", "pub", "--header", "Authorization: Basic YQ==", `{}`)
	o.sees(2, "NAME=VALUE", "pub", "--header", "a = b", `{}`)
	o.sees(2, "has passed today", "pub", "--due", "12am", `{}`)
	o.sees(2, "a span of time", "pub", "--due", "9:30-10:30", `{}`)
	o.sees(2, "--retain=false", "pub", "--raw", "--retain", "false", "y")
	o.sees(2, "--raw=true", "pub", "--topic", "--json", "--raw", "On")
	o.sees(2, "--yes=false", "durables", "purge", "-y", "no")
	o.sees(0, `"stored":1`, "pub", "--json", "--raw", "--", "on")
	o.sees(0, `"stored":2`, "pub", "--json", "--raw", "--topic", "on", "--retain=false", "on", "off")
	o.sees(0, "has passed, so", "pub", "--due", "@20300131", `{}`)
}
