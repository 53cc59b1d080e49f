import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs the main methods of Kafka's tools one after another, to save starting a JVM for each.
 * A line of input is a Call, and a line of output is its Result, both in JSON.
 */
public class Tools {
  public record Call(String tool, String[] args, String input) {}

  public record Result(int status, String out, String err) {}

  /** Unwinds a tool that has asked to exit. */
  private static class Exited extends Error {}

  public static void main(String[] args) throws Exception {
    ObjectMapper json = new ObjectMapper();
    BufferedReader calls = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    PrintStream results = System.out;
    for (String line; (line = calls.readLine()) != null; ) {
      results.write(json.writeValueAsBytes(run(json.readValue(line, Call.class))));
      results.println();
    }
    Runtime.getRuntime().halt(0);
  }

  private static Result run(Call call) throws ReflectiveOperationException {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    ByteArrayOutputStream err = new ByteArrayOutputStream();
    System.setIn(new ByteArrayInputStream(call.input().getBytes(UTF_8)));
    System.setOut(new PrintStream(out, true, UTF_8));
    System.setErr(new PrintStream(err, true, UTF_8));

    // The first exit counts: a tool may catch the unwinding, complain of it, and exit again.
    CompletableFuture<Result> result = new CompletableFuture<>();
    Exit.Procedure finish = (status, message) -> result.complete(new Result(status, out.toString(UTF_8), err.toString(UTF_8)));
    Exit.setExitProcedure((status, message) -> {
      finish.execute(status, message);
      throw new Exited();
    });
    List<Runnable> hooks = new ArrayList<>();
    Exit.setShutdownHookAdder((name, hook) -> hooks.add(hook));
    try {
      Class.forName(call.tool()).getMethod("main", String[].class).invoke(null, (Object) call.args());
      finish.execute(0, null);
    } catch (InvocationTargetException e) {
      e.getCause().printStackTrace();
      finish.execute(1, null);
    }
    hooks.forEach(Runnable::run); // the console producer flushes in one
    return result.join();
  }
}
