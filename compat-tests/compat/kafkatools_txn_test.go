package compat

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func checkTransactionsTool(k *kafkaTools) {
	const topic = "ledger"
	k.fill(topic, 2, 1)
	open := func(id string, partition int32) (*kgo.Client, int64, int16) {
		client := goClient(k.T, k.brokers, kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		noError(k.T, client.BeginTransaction())
		noError(k.T, client.ProduceSync(bounded(k.T), &kgo.Record{Topic: topic, Partition: partition, Value: []byte(id)}).FirstErr())
		producer, epoch, err := client.ProducerID(bounded(k.T))
		noError(k.T, err)
		return client, producer, epoch
	}
	// expectSettled commits a record behind an aborted one, and reads it.
	expectSettled := func(partition int32) {
		k.await(transactionsTool, fmt.Sprint("describe-producers --topic ledger --partition ", partition), `\A.*\n(.*\sNone\s*\n)+\z`)
		client, _, _ := open("after", partition)
		noError(k.T, client.EndTransaction(bounded(k.T), kgo.TryCommit))
		expectLines(k.T, k.run(consoleConsumer, fmt.Sprint("--topic ledger --isolation-level read_committed --offset earliest --max-messages 2 --partition ", partition)),
			fmt.Sprint(partition, "/0\nafter\n"))
	}

	stuck, producer, epoch := open("stuck", 0)
	k.run(transactionsTool, "list", tableRow("stuck", "[123]", producer, "Ongoing"))
	k.run(transactionsTool, "list --transactional-id-pattern st.*", `\A.*\nstuck\s.*\s*\z`)
	k.run(transactionsTool, "list --duration-filter 3600000", `\ATransactionalId.*\s*\z`)
	k.run(transactionsTool, "describe --transactional-id stuck", tableRow("[123]", "stuck", producer, epoch, "Ongoing", 600000, `\d{13}`, `\d+`, "ledger-0"))
	k.refused(transactionsTool, "describe --transactional-id nobody", `ID could not be found`)
	k.run(transactionsTool, "describe-producers --topic ledger --partition 0", tableRow(producer, epoch, `-?\d+`, 0, `\d{13}`, 1))
	// However old, a transaction that its coordinator knows of is not hanging.
	for _, scope := range []string{"--topic ledger", "--broker-id 1", "--broker-id 2", "--broker-id 3"} {
		k.run(transactionsTool, "find-hanging --max-transaction-timeout 0 "+scope, `\ATopic\s.*\s*\z`)
	}

	k.run(transactionsTool, "forceTerminateTransaction --transactionalId stuck")
	expectSettled(0)
	if err := stuck.EndTransaction(bounded(k.T), kgo.TryCommit); !errors.Is(err, kerr.ProducerFenced) && !errors.Is(err, kerr.InvalidProducerEpoch) {
		k.Errorf("the terminated producer's commit got %v, want it fenced", err)
	}

	open("abandoned", 1)
	k.refused(transactionsTool, "abort --topic ledger --partition 1 --start-offset 0", `Could not find any open transactions`)
	k.run(transactionsTool, "abort --topic ledger --partition 1 --start-offset 1")
	expectSettled(1)
}
