import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.concurrent.Executors;

/** pgjdbc, doing what its input says. See ../README.md. */
public class Driver {
    static Connection connection;
    static volatile Statement running;

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        var worker = Executors.newSingleThreadExecutor();
        for (String line; (line = input.readLine()) != null; ) {
            String[] fields = line.split("\t");
            if (fields[0].equals("cancel")) running.cancel();
            else worker.execute(() -> answer(fields));
        }
        System.exit(0);
    }

    static void answer(String[] fields) {
        try {
            System.out.println("ok\t" + perform(fields));
        } catch (SQLException error) {
            System.out.println("error\t" + error.getSQLState() + "\t" + error.getClass().getSimpleName());
        }
    }

    static String perform(String[] fields) throws SQLException {
        switch (fields[0]) {
            case "connect" -> {
                if (connection != null) connection.abort(Runnable::run);
                String url = "jdbc:postgresql://" + fields[1] + ":" + fields[2] + "/" + fields[5];
                if (!fields[6].equals("-")) url += "?sslmode=verify-full&sslrootcert=" + fields[6];
                connection = DriverManager.getConnection(url, fields[3], fields[4]);
            }
            case "begin" -> connection.setAutoCommit(false);
            case "commit" -> {
                connection.commit();
                connection.setAutoCommit(true);
            }
            case "rollback" -> {
                if (!connection.getAutoCommit()) connection.rollback();
                connection.setAutoCommit(true);
            }
            default -> {
                return execute(fields);
            }
        }
        return "-";
    }

    static String execute(String[] fields) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(fields[1].replace("$1", "?"))) {
            running = statement;
            if (fields[0].equals("batch")) {
                for (int number = 1; number <= 3; number++) {
                    statement.setInt(1, number);
                    statement.addBatch();
                }
                statement.executeBatch();
                return "-";
            }
            if (fields[0].equals("bind")) statement.setInt(1, Integer.parseInt(fields[2]));
            boolean rows = statement.execute() && statement.getResultSet().next();
            return rows ? statement.getResultSet().getString(1) : "-";
        }
    }
}
