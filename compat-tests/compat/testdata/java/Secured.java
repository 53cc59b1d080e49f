import static java.util.concurrent.TimeUnit.MINUTES;
import static org.apache.pulsar.client.api.SubscriptionType.Shared;

import java.net.URI;
import java.net.http.*;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import org.apache.pulsar.client.api.*;

/** Against a TLS listener with authentication. The environment has CA_FILE, and the TOKEN of the user app and ADMIN_TOKEN. */
public class Secured extends Scenario {
    private static final int LIFETIME_SECONDS = 15;

    private ClientBuilder with(Supplier<String> token) {
        return PulsarClient.builder().serviceUrl(serviceUrl).tlsTrustCertsFilePath(System.getenv("CA_FILE"))
                .enableTlsHostnameVerification(true).authentication(AuthenticationFactory.token(token));
    }

    private String shortToken() throws Exception {
        var request = HttpRequest.newBuilder(URI.create(httpUrl + "/api/v1/users/app/tokens"))
                .header("Authorization", "Bearer " + System.getenv("ADMIN_TOKEN")).header("Content-Type", "application/json")
                .POST(HttpRequest.BodyPublishers.ofString("{\"lifetimeSeconds\":" + LIFETIME_SECONDS + "}")).build();
        var answer = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body();
        return answer.replaceAll("(?s).*\"token\":\\s*\"([^\"]+)\".*", "$1");
    }

    public void token() throws Exception {
        try (var wrong = with(() -> "wrong").build()) {
            expectThrow(PulsarClientException.AuthenticationException.class, () -> wrong.newProducer().topic("t").create());
        }
        var token = new AtomicReference<>(shortToken());
        long expired = System.currentTimeMillis() + (LIFETIME_SECONDS + 2) * 1000;
        client = with(token::get).enableTransaction(true).build();
        var consumer = consumer("t", Shared).subscribe();
        var producer = unbatched("t");
        token.set(System.getenv("TOKEN"));
        expectThrow(PulsarClientException.AuthorizationException.class, () -> unbatched("other/tenants/topic"));

        var txn = client.newTransaction().withTransactionTimeout(1, MINUTES).build().get();
        producer.newMessage(txn).value("7".getBytes()).send();
        eventually("the first token has expired", true, () -> System.currentTimeMillis() > expired);
        txn.commit().get();
        expect("the message", 7, number(receive(consumer)));
        expect("when the producer last lost its connection", 0L, producer.getLastDisconnectedTimestamp());
    }
}
