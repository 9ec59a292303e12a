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
	o.sees(0, "has passed, so", "pub", "--due", "@20300131", `{}`)
}
