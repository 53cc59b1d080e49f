package compat

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
)

func TestFranzGoOwnSuite(t *testing.T) {
	suite{
		pkg:        "github.com/twmb/franz-go/pkg/kgo",
		kafka:      true,
		exceptions: "testdata/franz-go.txt",
		timeout:    30 * time.Minute,
		serve: func(t *testing.T, _ string) []string {
			seeds := harness.RunServe(t, 3).KafkaAddrs()
			// Three tests of patterns need a topic that is marked internal, and look for this one.
			admin, err := kadm.NewOptClient(kgo.SeedBrokers(seeds...))
			must(t, err)
			defer admin.Close()
			_, err = admin.CreateTopic(bounded(t), 1, 3, nil, "__consumer_offsets")
			must(t, err)
			secured := harness.Run(t, harness.WithAuth(harness.Standalone()))
			return []string{
				"KGO_SEEDS=" + strings.Join(seeds, ","), "KGO_TEST_RF=3", "KGO_TEST_RECORDS=20000", "KGO_LOG_LEVEL=none",
				"KGO_TEST_SCRAM_SEEDS=" + secured.KafkaAddrs()[0], "KGO_TEST_SCRAM=" + harness.AdminUser + ":" + harness.AdminPassword,
			}
		},
	}.run(t)
}
