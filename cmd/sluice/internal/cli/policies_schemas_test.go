package cli

import "testing"

func TestPulsarsSchemaPoliciesHavePulsarAdminsVerbs(t *testing.T) {
	t.Parallel()
	n := startNode(t, t.TempDir(), "standalone")
	n.client(t, "", "topics create typed").succeeds()
	checkPolicies(t, n, "", "typed", []policyCase{{"topics", "schema-compatibility-strategy", "-s forward", "FORWARD\n"}})
	for _, c := range []struct{ set, get, want string }{
		{"schema-compatibility-strategy -c ALWAYS_COMPATIBLE", "schema-autoupdate-strategy", "AlwaysCompatible\n"},
		{"schema-autoupdate-strategy -c Backward", "schema-compatibility-strategy", "BACKWARD\n"},
		{"schema-autoupdate-strategy --disabled", "schema-compatibility-strategy", "ALWAYS_INCOMPATIBLE\n"},
		{"is-allow-auto-update-schema --disable", "is-allow-auto-update-schema", "false\n"},
		{"schema-validation-enforce --enable", "schema-validation-enforce", "true\n"},
	} {
		n.client(t, "", "namespaces set-"+c.set).succeeds()
		n.client(t, "", "namespaces get-"+c.get).prints(c.want)
	}
	n.client(t, "", "namespaces set-schema-autoupdate-strategy").fails("--disabled")
	n.client(t, "", "topics set-schema-validation-enforce typed --disable").succeeds()
	n.client(t, "", "topics get-schema-validation-enforce typed --applied").prints("false\n")
}
