package compat

import (
	"strings"
	"testing"
	"time"

	"sluice/compat-tests/harness"
)

func TestFranzGoOwnSuite(t *testing.T) {
	suite{
		pkg:        "github.com/twmb/franz-go/pkg/kgo",
		kafka:      true,
		exceptions: "testdata/franz-go.txt",
		timeout:    15 * time.Minute,
		serve: func(t *testing.T, _ string) []string {
			seeds := strings.Join(harness.RunServe(t, 3).KafkaAddrs(), ",")
			return []string{"KGO_SEEDS=" + seeds, "KGO_TEST_RF=3", "KGO_TEST_RECORDS=20000", "KGO_LOG_LEVEL=none"}
		},
	}.run(t)
}
