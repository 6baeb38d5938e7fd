import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.regex.Pattern;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;

/** Drops crawlers from gzipped web logs, and summarizes each visitor's sessions. */
public class Sessions {
  private static final int SESSION_GAP_S = 1800;

  public static class RequestMapper extends Mapper<LongWritable, Text, Text, Text> {
    private final List<Pattern> crawlers = new ArrayList<>();
    private final Text visitor = new Text();
    private final Text request = new Text();

    @Override
    protected void setup(Context context) {
      for (char letter = 'a'; letter <= 'z'; letter++) {
        crawlers.add(Pattern.compile("(?i)" + letter + "(bot|spider|crawl)/\\d+"));
      }
    }

    @Override
    protected void map(LongWritable offset, Text line, Context context)
        throws IOException, InterruptedException {
      // The fields are the visitor, the time, the URL and the user agent.
      String[] fields = line.toString().split("\t");
      for (Pattern crawler : crawlers) {
        if (crawler.matcher(fields[3]).find()) {
          return;
        }
      }
      visitor.set(fields[0]);
      request.set(fields[1] + "\t" + fields[2] + "\t" + fields[3]);
      context.write(visitor, request);
    }
  }

  public static class SessionReducer extends Reducer<Text, Text, Text, Text> {
    @Override
    protected void reduce(Text visitor, Iterable<Text> values, Context context)
        throws IOException, InterruptedException {
      List<String> requests = new ArrayList<>();
      for (Text value : values) {
        requests.add(value.toString());
      }
      Collections.sort(requests);
      int sessionCount = 0;
      int previousTime = -SESSION_GAP_S - 1;
      for (String request : requests) {
        int time = Integer.parseInt(request.substring(0, request.indexOf('\t')));
        if (time - previousTime > SESSION_GAP_S) {
          sessionCount++;
        }
        previousTime = time;
      }
      String summary = sessionCount + "\t" + requests.size() + "\t" + requests.get(0);
      context.write(visitor, new Text(summary));
    }
  }

  public static void main(String[] args) throws Exception {
    if (args.length != 2) {
      System.err.println("usage: Sessions INPUT OUTPUT");
      System.exit(2);
    }
    Job job = Job.getInstance(new Configuration(), "sessions");
    job.setJarByClass(Sessions.class);
    job.setMapperClass(RequestMapper.class);
    job.setReducerClass(SessionReducer.class);
    job.setNumReduceTasks(2);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(Text.class);
    FileInputFormat.addInputPath(job, new Path(args[0]));
    FileOutputFormat.setOutputPath(job, new Path(args[1]));
    System.exit(job.waitForCompletion(true) ? 0 : 1);
  }
}
