import com.google.gson.Gson;
import java.io.File;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** Prints what Hadoop reads from each folder, a line of JSON each, and then its old names. */
public class HadoopReads {
  public static void main(String[] folders) throws Exception {
    new HdfsConfiguration();
    new JobConf();
    new YarnConfiguration();
    for (String folder : folders) {
      Configuration conf = new Configuration();
      URL[] classpath = {new File(folder).toURI().toURL()};
      conf.setClassLoader(new URLClassLoader(classpath, Configuration.class.getClassLoader()));
      Map<String, Object> read = new HashMap<>();
      try {
        Map<String, String> values = new HashMap<>();
        for (Map.Entry<String, String> entry : conf) {
          values.put(entry.getKey(), conf.get(entry.getKey()));
        }
        read.put("values", values);
        read.put("finals", conf.getFinalParameters());
      } catch (RuntimeException refusal) {
        read.put("refused", refusal.toString());
      }
      System.out.println(new Gson().toJson(read));
    }
    Configuration.dumpDeprecatedKeys();
  }
}
