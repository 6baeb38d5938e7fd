import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.mapreduce.lib.input.MultipleInputs;
import org.apache.hadoop.mapreduce.lib.input.TextInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;

/**
 * Joins orders to customers on the reduce side, and totals each customer's months.
 * Like many real drivers, it ignores -D and fixes its own number of reducers.
 */
public class SkewedJoin {
  abstract static class TaggingMapper extends Mapper<LongWritable, Text, Text, Text> {
    private final Text customer = new Text();
    private final Text rest = new Text();

    abstract char getTag();

    @Override
    protected void map(LongWritable offset, Text line, Context context)
        throws IOException, InterruptedException {
      String[] row = line.toString().split("\t", 2);
      customer.set(row[0]);
      rest.set(getTag() + "\t" + row[1]);
      context.write(customer, rest);
    }
  }

  public static class CustomerMapper extends TaggingMapper {
    @Override
    char getTag() {
      return 'C';
    }
  }

  public static class OrderMapper extends TaggingMapper {
    @Override
    char getTag() {
      return 'O';
    }
  }

  public static class JoinReducer extends Reducer<Text, Text, Text, Text> {
    @Override
    protected void reduce(Text customer, Iterable<Text> rows, Context context)
        throws IOException, InterruptedException {
      String region = null;
      long[] orders = new long[13];
      long[] cents = new long[13];
      for (Text row : rows) {
        String[] fields = row.toString().split("\t");
        if (fields[0].equals("C")) {
          region = fields[1];
        } else {
          int month = Integer.parseInt(fields[1]);
          orders[month]++;
          cents[month] += Long.parseLong(fields[3]);
        }
      }
      for (int month = 1; month <= 12; month++) {
        if (region != null && orders[month] > 0) {
          String totals = orders[month] + "\t" + cents[month];
          context.write(customer, new Text(region + "\t" + month + "\t" + totals));
        }
      }
    }
  }

  public static void main(String[] args) throws Exception {
    if (args.length != 3) {
      System.err.println("usage: SkewedJoin CUSTOMERS ORDERS OUTPUT");
      System.exit(2);
    }
    Job job = Job.getInstance(new Configuration(), "skewed join");
    job.setJarByClass(SkewedJoin.class);
    MultipleInputs.addInputPath(job, new Path(args[0]), TextInputFormat.class, CustomerMapper.class);
    MultipleInputs.addInputPath(job, new Path(args[1]), TextInputFormat.class, OrderMapper.class);
    job.setReducerClass(JoinReducer.class);
    job.setNumReduceTasks(4);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(Text.class);
    FileOutputFormat.setOutputPath(job, new Path(args[2]));
    System.exit(job.waitForCompletion(true) ? 0 : 1);
  }
}
