package compat

import (
	"testing"
	"time"

	"sluice/compat-tests/harness"
)

func TestPulsarAdminOwnSuite(t *testing.T) {
	suite{
		pkg:        "github.com/apache/pulsar-client-go/pulsaradmin/pkg/admin",
		exceptions: "testdata/pulsar-admin.txt",
		timeout:    2 * time.Minute,
		workers:    8,
		serve: func(t *testing.T, test string) []string {
			// It asks whether a tenant exists, which with authentication only a superuser is told.
			if test == "TestNamespaces_SetSchemaCompatibilityStrategy" {
				runPulsarLayout(t, harness.Standalone())
				return nil
			}
			runSecuredPulsarStandalone(t, "--offload-url", "file://"+t.TempDir())
			return nil
		},
	}.run(t)
}
