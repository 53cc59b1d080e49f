package e2e

import (
	"fmt"
	"testing"

	"sluice/compat-tests/harness"
)

func TestCommitExpiresAfterTheRetentionThatTheFlagSets(t *testing.T) {
	sluiceOnly(t)
	c := dial(t, harness.RunStandalone(t, "--offsets-retention", "1s").Nodes[0])
	topic, group := c.newTopic(), uniqueName()
	c.awaitCoordinator(group)
	c.commit(group, topic, commit{Offset: 42})
	eventually(t, func() error {
		if got := c.committed(group, topic); got.Offset != -1 {
			return fmt.Errorf("the group has %+v", got)
		}
		return nil
	})
}
