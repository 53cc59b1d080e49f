package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"sluice/compat-tests/support"
)

func TestPageIsWrittenOnlyOnceEveryTestHasPassed(t *testing.T) {
	dir := t.TempDir()
	var out strings.Builder
	j := job{
		packages: []string{"./testdata/sample"}, results: filepath.Join(dir, "results"), page: filepath.Join(dir, "page.md"),
		resume: true, timeout: time.Minute, out: &out,
	}
	run := func(mood string) (page string, err error) {
		t.Setenv("MOOD", mood)
		out.Reset()
		err = j.run(t.Context())
		text, _ := os.ReadFile(j.page)
		return string(text), err
	}
	for _, mood := range []string{"fail", "skip"} {
		if page, err := run(mood); page != "" || err == nil || !strings.HasSuffix(err.Error(), ": sample.TestMoody") {
			t.Fatalf("with a test that would %s: %v\n%s%s", mood, err, &out, page)
		}
	}

	page, err := run("calm")
	if err != nil || !strings.Contains(out.String(), "TestSteady: passed before") {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range []string{"|\n| Moody | 1 | calm |\n\n", "| 9 | Nine | 0 |\n| 10 | Ten | 0 |\n", `| Fetch | a \| b | why |`} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q:\n%s", want, page)
		}
	}

	j.again = regexp.MustCompile("Moody")
	if after, err := run("fail"); err == nil || after != page {
		t.Errorf("a test that passed and then failed gave %v, and the page:\n%s", err, after)
	}
}

func TestPageWithAnEmptyTableIsRefused(t *testing.T) {
	if _, err := render([]support.Fact{{Table: support.Clients, Cells: make([]string, 8)}}); err == nil {
		t.Error("a page with only clients was rendered")
	}
}
