package compat

import (
	"testing"
	"time"
)

func TestPulsarAdminOwnSuite(t *testing.T) {
	suite{
		pkg:        "github.com/apache/pulsar-client-go/pulsaradmin/pkg/admin",
		exceptions: "testdata/pulsar-admin.txt",
		timeout:    2 * time.Minute,
		workers:    8,
		serve: func(t *testing.T, _ string) []string {
			runSecuredPulsarStandalone(t, "--offload-url", "file://"+t.TempDir())
			return nil
		},
	}.run(t)
}
