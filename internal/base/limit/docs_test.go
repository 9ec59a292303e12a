package limit_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/testing/testkit"

	"github.com/dustin/go-humanize"

	"github.com/callsign-mq/callsign/internal/base/budget"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/ops/config"
)

func size(n uint64) string {
	if n < 1<<10 {
		return humanize.Comma(int64(n)) + " bytes"
	}
	return strings.Replace(humanize.IBytes(n), ".0", "", 1)
}

func TestTheDocsStateEveryLimit(t *testing.T) {
	page, err := os.ReadFile(testkit.Path("docs/limits.md"))
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string][2]string{
		"MessageBytes":     {"Message, reply or map value", size(limit.MessageBytes)},
		"TopicBytes":       {"Topic, response topic or topic filter", humanize.Comma(limit.TopicBytes) + " bytes"},
		"HeaderBytes":      {"Headers of a message", size(limit.HeaderBytes)},
		"ContentTypeBytes": {"Content type", size(limit.ContentTypeBytes)},
		"CorrelationBytes": {"Correlation data", humanize.Comma(limit.CorrelationBytes) + " bytes"},
		"Nesting":          {"Nesting in a message or matcher", humanize.Comma(limit.Nesting) + " levels"},
		"MatcherBytes":     {"Matcher", size(limit.MatcherBytes)},
		"NameBytes":        {"Name of a client, durable, key field or map", size(limit.NameBytes)},
		"MapKeyBytes":      {"Key in a map", size(limit.MapKeyBytes)},
		"Window":           {"Unacknowledged messages of a subscription", humanize.Comma(limit.Window)},
		"Subscriptions":    {"Subscriptions of a connection", humanize.Comma(limit.Subscriptions)},
		"Durables":         {"Durables of a channel", humanize.Comma(limit.Durables)},
		"Requests":         {"Unanswered requests of a connection", humanize.Comma(limit.Requests)},
		"LeastReplicas":    {"Replicas of a channel", fmt.Sprint(limit.LeastReplicas, " to ", limit.MostReplicas)},
		"MostReplicas":     {"Replicas of a channel", fmt.Sprint(limit.LeastReplicas, " to ", limit.MostReplicas)},
		"max_connections":  {"Connections (`max_connections`)", humanize.Comma(int64(config.Default().MaxConnections))},
		"budget":           {"Bytes in flight, for the whole server", size(budget.Bytes)},
		"logon_timeout":    {"Time to log on (`logon_timeout`)", config.Default().LogonTimeout.String()},
	}
	for _, row := range rows {
		if want := "\n| " + row[0] + " | " + row[1] + " |"; !strings.Contains(string(page), want) {
			t.Errorf("the table has no row that starts with %s", want)
		}
	}

	source, err := parser.ParseFile(token.NewFileSet(), "limit.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	for node := range ast.Preorder(source) {
		if constant, ok := node.(*ast.ValueSpec); ok && rows[constant.Names[0].Name][0] == "" {
			t.Errorf("%s needs a row in the table, and in this test", constant.Names[0])
		}
	}
}
