import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.apache.avro.AvroRuntimeException;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/** For each two lines of its input, an old schema and a new one, prints what Apache Avro makes of them. */
public final class AvroVerdicts {
    public static void main(String[] args) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var json = new ObjectMapper();
        for (String line; (line = input.readLine()) != null; ) {
            Schema old = parse(line);
            Schema next = parse(input.readLine());
            System.out.write(json.writeValueAsBytes(Map.of(
                    "text", old.toString(),
                    "rules", Map.of("BACKWARD", broken(next, old), "FORWARD", broken(old, next)))));
        }
        System.out.flush();
    }

    private static Schema parse(String text) {
        return new Schema.Parser().setValidateDefaults(false).parse(text);
    }

    private static List<String> broken(Schema reader, Schema writer) {
        try {
            return SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getResult()
                    .getIncompatibilities().stream().map(i -> i.getType().name()).toList();
        } catch (AvroRuntimeException e) {
            if (!e.getMessage().contains("matches multiple fields")) {
                throw e;
            }
            return List.of("AMBIGUOUS_FIELD_ALIAS");
        }
    }
}
