import java.io.BufferedInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import jdk.jshell.Diag;
import jdk.jshell.EvalException;
import jdk.jshell.JShell;
import jdk.jshell.JShellException;
import jdk.jshell.Snippet;
import jdk.jshell.SnippetEvent;
import jdk.jshell.SourceCodeAnalysis.Completeness;
import jdk.jshell.SourceCodeAnalysis.CompletionInfo;
import sun.misc.Signal;

/** The kernel for Java: JShell, running its snippets in this same virtual machine. */
public final class Kernel {
    private static final Pattern ESCAPE = Pattern.compile("\\\\(.)");
    private static final List<String> IMPORTS = List.of(
            "io", "math", "net", "nio.file", "util", "util.concurrent", "util.function",
            "util.regex", "util.stream");

    private final JShell shell = JShell.builder().executionEngine("local").build();
    private final InputStream fromGuest;
    private final PrintStream toGuest;
    private volatile boolean interrupted;

    /** Ends a cell with an error event. */
    private static final class CellError extends Exception {
        final String name;
        final String traceback;

        CellError(String name, String value, String traceback) {
            super(value);
            this.name = name;
            this.traceback = traceback;
        }
    }

    private Kernel() throws ReflectiveOperationException {
        var guest = new FileDescriptor();
        field(FileDescriptor.class, "fd").setInt(guest, 3);
        fromGuest = new BufferedInputStream(new FileInputStream(guest));
        toGuest = new PrintStream(new FileOutputStream(guest), true, StandardCharsets.UTF_8);
        IMPORTS.forEach(name -> shell.eval("import java." + name + ".*;"));
        Signal.handle(new Signal("INT"), signal -> {
            interrupted = true;
            shell.stop();
        });
    }

    public static void main(String[] arguments) throws Exception {
        new Kernel().serve();
        System.exit(0);
    }

    private void serve() throws IOException, ReflectiveOperationException {
        var env = new HashMap<String, String>();
        var code = "";
        send("hello " + ProcessHandle.current().pid());
        for (String line; (line = receive()) != null; ) {
            var parts = line.split(" ", 2);
            switch (parts[0]) {
                case "env" -> {
                    var entry = parts[1].split("=", 2);
                    env.put(entry[0], entry[1]);
                }
                case "code" -> code = parts[1];
                case "forked" -> becomeFork(parts[1]);
                case "setup" -> env.clear();
                case "run" -> {
                    var before = swapEnvironment(env);
                    run(code);
                    swapEnvironment(before);
                    env.clear();
                    send("done");
                }
                default -> { }
            }
        }
    }

    private void run(String code) {
        interrupted = false;
        send("started");
        try {
            var text = evaluate(code);
            if (text != null) {
                send("event {\"type\":\"result\",\"is_main_result\":true,\"text\":%s}"
                        .formatted(quote(text)));
            }
        } catch (CellError error) {
            send("event {\"type\":\"error\",\"name\":%s,\"value\":%s,\"traceback\":%s}".formatted(
                    quote(error.name), quote(error.getMessage()), quote(error.traceback)));
        }
    }

    /** Returns the text of the last snippet's value, if it is an expression. */
    private String evaluate(String code) throws CellError {
        String text = null;
        while (!interrupted) {
            CompletionInfo next = shell.sourceCodeAnalysis().analyzeCompletion(code);
            if (next.completeness() == Completeness.EMPTY) {
                break;
            }
            boolean whole = next.completeness().isComplete();
            for (SnippetEvent event : shell.eval(whole ? next.source() : code)) {
                if (event.causeSnippet() == null) {
                    text = valueOf(event);
                }
            }
            code = whole ? next.remaining() : "";
        }
        return text;
    }

    private String valueOf(SnippetEvent event) throws CellError {
        Snippet snippet = event.snippet();
        if (event.exception() != null) {
            throw describe(event.exception());
        }
        if (event.status() == Snippet.Status.REJECTED) {
            var message = shell.diagnostics(snippet).filter(Diag::isError)
                    .map(diagnostic -> diagnostic.getMessage(Locale.ROOT))
                    .collect(Collectors.joining("\n"));
            var traceback = snippet.source().strip() + "\n" + message;
            throw new CellError("CompilationError", message, traceback);
        }
        boolean shown = switch (snippet.subKind()) {
            case TEMP_VAR_EXPRESSION_SUBKIND, VAR_VALUE_SUBKIND, OTHER_EXPRESSION_SUBKIND -> true;
            default -> false;
        };
        return shown && event.value() != null ? unquote(event.value()) : null;
    }

    /** JShell shows a string as a literal. */
    private static String unquote(String value) {
        if (value.length() < 2 || !value.startsWith("\"") || !value.endsWith("\"")) {
            return value;
        }
        try {
            return value.substring(1, value.length() - 1).translateEscapes();
        } catch (IllegalArgumentException notALiteral) {
            return value;
        }
    }

    private static CellError describe(JShellException exception) {
        var name = exception instanceof EvalException thrown
                ? thrown.getExceptionClassName() : exception.getClass().getName();
        var value = exception.getMessage() == null ? "" : exception.getMessage();
        var traceback = new StringBuilder(name + ": " + value);
        for (StackTraceElement frame : exception.getStackTrace()) {
            traceback.append("\n\tat ").append(frame);
        }
        return new CellError(name, value, traceback.toString());
    }

    /** Sets what System.getenv() answers (null removes), and returns what puts it back. */
    @SuppressWarnings("unchecked")
    private static Map<String, String> swapEnvironment(Map<String, String> env)
            throws ReflectiveOperationException {
        var view = System.getenv();
        var variables = (Map<String, String>) field(view.getClass(), "m").get(view);
        var before = new HashMap<String, String>();
        env.forEach((name, value) -> before.put(
                name, value == null ? variables.remove(name) : variables.put(name, value)));
        return before;
    }

    /** Math.random() keeps one generator, which a fork would share with its parent. */
    private static void becomeFork(String id) throws ReflectiveOperationException, IOException {
        swapEnvironment(Map.of("E2B_SANDBOX_ID", id));
        var holder = Class.forName("java.lang.Math$RandomNumberGeneratorHolder");
        try (var source = new DataInputStream(new FileInputStream("/dev/urandom"))) {
            ((Random) field(holder, "randomNumberGenerator").get(null)).setSeed(source.readLong());
        }
    }

    private static Field field(Class<?> owner, String name) throws NoSuchFieldException {
        Field field = owner.getDeclaredField(name);
        field.setAccessible(true);
        return field;
    }

    /** The next line, or null at end of file. Unlike readLine(), it keeps carriage returns. */
    private String receive() throws IOException {
        var line = new ByteArrayOutputStream();
        for (int next; (next = fromGuest.read()) != '\n'; line.write(next)) {
            if (next < 0) {
                return null;
            }
        }
        return ESCAPE.matcher(line.toString(StandardCharsets.UTF_8))
                .replaceAll(escape -> escape.group(1).equals("n") ? "\n" : "\\\\");
    }

    private void send(String line) {
        System.out.flush();
        System.err.flush();
        toGuest.print(line + "\n");
    }

    private static String quote(String text) {
        var json = new StringBuilder("\"");
        for (char unit : text.toCharArray()) {
            if (unit < ' ' || unit == '"' || unit == '\\') {
                json.append("\\u%04x".formatted((int) unit));
            } else {
                json.append(unit);
            }
        }
        return json.append('"').toString();
    }
}
