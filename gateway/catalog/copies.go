package catalog

import (
	"context"
	"fmt"

	"sluice/metadata"
)

// CreateCopy is Create for a topic whose writes belong to a source.
func (c *Catalog) CreateCopy(ctx context.Context, name metadata.TopicName, partitions int32, overrides metadata.Policies) (*Topic, error) {
	if err := checkNew(name, partitions, overrides); err != nil {
		return nil, err
	}
	return c.create(ctx, Spec{Name: name, Partitions: partitions, Overrides: overrides, mode: metadata.WriteForward})
}

// sparingCopies refuses the edits that would part a topic from its source.
func sparingCopies(edit func(*Topic) error) func(*Topic) error {
	return func(t *Topic) error {
		copied, partitions := t.Mode == metadata.WriteForward, t.Partitions
		switch err := edit(t); {
		case err != nil || !copied:
			return err
		case t.Partitions != partitions:
			return fmt.Errorf("%w: topic %s is being migrated; add partitions at its source, and they follow", ErrInvalidPartitions, t.Name)
		case t.Mode == metadata.WriteTerminated:
			return fmt.Errorf("%w: topic %s is being migrated, and can be terminated once it is promoted", ErrInvalidPolicy, t.Name)
		}
		return nil
	}
}
