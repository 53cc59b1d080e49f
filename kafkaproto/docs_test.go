package kafkaproto

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"sluice/gateway/catalog"
	"sluice/metadata"
)

func expectTable(t *testing.T, name, table string) {
	t.Helper()
	page, err := os.ReadFile("../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(page), "\n\n"+table+"\n") {
		t.Errorf("docs/%s should have this table:\n\n%s", name, table)
	}
}

func TestDocsListEveryAPI(t *testing.T) {
	var table strings.Builder
	table.WriteString("| Key | API | Versions |\n|---|---|---|\n")
	for _, a := range newAPITable() {
		if a != nil {
			versions := fmt.Sprintf("%d–%d", a.min, a.max)
			if a.min == a.max {
				versions = fmt.Sprint(a.min)
			}
			fmt.Fprintf(&table, "| %d | %s | %s |\n", a.key, a.key.Name(), versions)
		}
	}
	expectTable(t, "kafka-support.md", table.String())
}

func TestDocsListEveryGroupConfig(t *testing.T) {
	var table strings.Builder
	table.WriteString("| Config | Default | Values | Treatment | Notes |\n|---|---|---|---|---|\n")
	for _, s := range groupSettings {
		treatment, values := "kept", strings.Join(s.words, ", ")
		if s.acts {
			treatment = "enforced"
		} else if s.fixed {
			treatment = "fixed"
		}
		if s.most > 0 {
			values = fmt.Sprintf("%d–%d", s.least, s.most)
		}
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s | %s |\n", s.name, s.fallback, values, treatment, s.doc)
	}
	expectTable(t, "kafka.md", table.String())
}

func TestDocsListEveryKeptBrokerConfig(t *testing.T) {
	var table strings.Builder
	table.WriteString("| Config | Why it has no meaning |\n|---|---|\n")
	for _, s := range keptBrokerSettings {
		fmt.Fprintf(&table, "| `%s` | %s |\n", s.name, s.doc)
	}
	expectTable(t, "kafka.md", table.String())
}

func TestDocsListEveryTopicConfig(t *testing.T) {
	var table strings.Builder
	table.WriteString("| Config | Default | Treatment | Notes |\n|---|---|---|---|\n")
	for _, c := range (&defaults{namespace: catalog.DefaultPolicy()}).topicConfigs(&metadata.Policies{}) {
		treatment := "kept"
		if c.view != nil || c.name == copyDisable {
			treatment = "enforced"
		} else if c.fixed || c.limited {
			treatment = "fixed"
		}
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s |\n", c.name, strings.ReplaceAll(c.value, longest, "no limit"), treatment, c.doc)
	}
	expectTable(t, "kafka.md", table.String())
}
